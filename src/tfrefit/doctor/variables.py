"""Mistakes in the environment, whatever the wheel."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches

from tfrefit.doctor.model import Finding
from tfrefit.machine import collector
from tfrefit.machine.snapshot import Snapshot
from tfrefit.machine.view import FileView

_MEANT = [*collector.OFTEN_MISSPELT, "CUDA_VISIBLE_DEVICES"]
_REAL = {*collector.ROOT_VARIABLES, *collector.OTHER_VARIABLES, "DYLD_LIBRARY_PATH"}


def _meant_for(name: str, view: FileView) -> str | None:
    if (name.upper() if view.windows else name) in _REAL or collector.VERSIONED_ROOT_VARIABLE.match(name):
        return None
    # A slip of the fingers changes a letter or two; CUDA_BIN_PATH and LIBRARY_PATH are other variables.
    similar = [meant for meant in _MEANT if abs(len(meant) - len(name.strip())) <= 2]
    return next(iter(get_close_matches(name.strip().upper(), similar, 1, 0.85)), None)


def check_variables(snapshot: Snapshot, view: FileView) -> Iterator[Finding]:
    for name, value in snapshot.env.items():
        if (meant := _meant_for(name, view)) and view.variable(meant) != value:
            unset = ", which is not set" if view.variable(meant) is None else ""
            text = f"The variable {name} looks like a misspelling of {meant}{unset}."
            yield Finding("misspelt-variable", text, blocking=False)
    visible = view.variable("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.partition(",")[0].strip() in ("", "-1", "NoDevFiles"):
        text = f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides every GPU."
        yield Finding(
            "gpus-hidden", text, advice="Unset CUDA_VISIBLE_DEVICES, or ask the scheduler for a GPU."
        )
