"""Which Python is meant. The search itself is the collector's, so that every task agrees with `detect`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from packaging.version import Version

from tfrefit.core.errors import RefitError
from tfrefit.core.versions import short
from tfrefit.machine import collector
from tfrefit.machine.model import Python

# tf-refit's own interpreter is only the last resort: TensorFlow is for the user's.
ON_PATH = ("python", "python3") if os.name == "nt" else ("python3", "python")


def find_python(named: str | None) -> Python | None:
    """Finds the named interpreter, environment or version, or else the Python on PATH."""
    try:
        found = collector.find_python(named and os.path.expanduser(named.strip()), ON_PATH)
    except collector.CannotCollect as error:
        raise RefitError(*error.args) from error
    return Python(found["path"], Version(found["version"])) if found else None


def python_for(wanted: Iterable[Version], named: str | None, preferred: str | None) -> Python:
    """Picks a wheel's Python: the named one, else the first that fits of the preferred and PATH's."""
    series = [short(version) for version in wanted]

    def fits(python: Python) -> bool:
        return not series or short(python.version) in series

    needs = f"The wheel needs Python {' or '.join(series) or '3'}"
    if named and (python := find_python(named)):
        if not fits(python):
            raise RefitError(
                f"{needs}, and {python.path} is Python {python.version}.", "Name another with --python."
            )
        return python
    for candidate in dict.fromkeys([preferred, None, *series]):
        with suppress(RefitError):
            if (python := find_python(candidate)) and fits(python):
                return python
    raise RefitError(f"{needs}, and there is none on PATH.", "Name one with --python.")
