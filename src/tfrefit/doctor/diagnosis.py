"""Why a wheel will not import or use the GPU on a machine, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from tfrefit.core.checks import Check, Status
from tfrefit.doctor.fit import examine, findings_in
from tfrefit.doctor.model import Diagnosis, Finding
from tfrefit.doctor.remedies import remedies_for
from tfrefit.machine import collector
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import Snapshot
from tfrefit.machine.view import FileView
from tfrefit.wheel.model import Needs

_MEANT = [*collector.OFTEN_MISSPELT, "CUDA_VISIBLE_DEVICES"]
_REAL = {*collector.ROOT_VARIABLES, *collector.OTHER_VARIABLES, "DYLD_LIBRARY_PATH"}


def _meant_for(name: str, view: FileView) -> str | None:
    if (name.upper() if view.windows else name) in _REAL or collector.VERSIONED_ROOT_VARIABLE.match(name):
        return None
    # A slip of the fingers changes a letter or two; CUDA_BIN_PATH and LIBRARY_PATH are other variables.
    similar = [meant for meant in _MEANT if abs(len(meant) - len(name.strip())) <= 2]
    return next(iter(get_close_matches(name.strip().upper(), similar, 1, 0.85)), None)


def _check_variables(snapshot: Snapshot) -> Iterator[Finding]:
    """Mistakes in the environment, which speak against no wheel."""
    view = FileView(snapshot)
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


def diagnose(needs: Needs, snapshot: Snapshot) -> Diagnosis:
    machine, slips = resolve(snapshot), tuple(_check_variables(snapshot))
    seen = examine(needs, snapshot, machine)
    seen = replace(seen, as_found=seen.as_found + slips, at_best=seen.at_best + slips)
    found = sorted(findings_in(seen.as_found), key=lambda finding: not finding.blocking)
    healthy = not any(finding.blocking for finding in found)
    remedies, ruled_out = ([], []) if healthy else remedies_for(needs, seen, snapshot, machine)
    unfound = {file for finding in found for file in finding.libraries}
    at_import = (library.file for library in needs.libraries if library.at_import)
    checks = [outcome for outcome in seen.as_found if isinstance(outcome, Check)]
    return Diagnosis(
        subject=f"{needs.name.replace('_', '-')} {needs.version}",
        machine=machine.name,
        healthy=healthy,
        import_fails_at=next((file for file in at_import if file in unfound), None),
        findings=tuple(found),
        passed={check.name: check.detail for check in checks if check.status is Status.PASSED},
        not_checked={check.name: check.detail for check in checks if check.status is Status.NOT_RUN},
        remedies=tuple(remedies),
        ruled_out=tuple(ruled_out),
    )
