"""Finds a Python that a wheel can be installed for."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable

from packaging.version import Version

from tfrefit.core.errors import RefitError
from tfrefit.core.process import run
from tfrefit.core.versions import short, version_or_none
from tfrefit.machine.model import Python

_ASK = "import sys; print('.'.join(map(str, sys.version_info[:3]))); print(sys.executable)"


def _identify(command: list[str]) -> Python | None:
    program = shutil.which(command[0])
    answer = run([program, *command[1:], "-c", _ASK], timeout=60).stdout.splitlines() if program else []
    version = version_or_none(answer[0]) if len(answer) == 2 else None
    return Python(answer[1], version) if version else None


def python_for(wanted: Iterable[Version], named: str | None, preferred: str | None) -> Python:
    """The named Python, else the first that fits of the preferred one, ours and those on PATH."""
    releases = [short(version) for version in wanted]
    commands = [[path] for path in (preferred, sys.executable, "python3", "python") if path]
    commands += [command for release in releases for command in ([f"python{release}"], ["py", f"-{release}"])]
    for command in [[named]] if named else commands:
        python = _identify(command)
        if python and (not releases or short(python.version) in releases):
            return python
    raise RefitError(
        f"The wheel needs Python {' or '.join(releases) or '3'}, and "
        + (f"{named} is not that." if named else "there is none on PATH."),
        "Name one with --python.",
    )
