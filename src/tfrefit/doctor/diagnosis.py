"""Why a wheel will not import or use the GPU on a machine, and what to do about it."""

from __future__ import annotations

from tfrefit.core.checks import Check, Status
from tfrefit.core.versions import short
from tfrefit.doctor.environment import stops_import, with_visible_gpus
from tfrefit.doctor.fit import findings_in
from tfrefit.doctor.libraries import predicted_files
from tfrefit.doctor.model import Diagnosis, Finding
from tfrefit.doctor.remedies import offers_for
from tfrefit.doctor.search import Search
from tfrefit.doctor.simulate import examine_with_environment
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import Snapshot
from tfrefit.wheel.model import Needs


def diagnose(needs: Needs, snapshot: Snapshot) -> Diagnosis:
    snapshot = with_visible_gpus(snapshot)
    seen = examine_with_environment(needs, snapshot)
    found = sorted(findings_in(seen.as_found), key=lambda finding: not finding.blocking)
    if needs.judged_like:
        text = (
            f"It is newer than the releases that tf-refit knows, and is judged like "
            f"{short(needs.judged_like)}. On its own machine, or with --wheel, its files are read instead."
        )
        found.append(Finding("newer-release", text, blocking=False))
    healthy = not any(finding.blocking for finding in found)
    offers, ruled_out = ([], []) if healthy else offers_for(needs, seen, snapshot)
    unfound = {file for finding in found for file in finding.libraries}
    stops = (library.file for library in needs.libraries if library.at_import and library.file in unfound)
    checks = [outcome for outcome in seen.as_found if isinstance(outcome, Check)]
    return Diagnosis(
        subject=f"{needs.project} {needs.version}",
        machine=resolve(snapshot).name,
        healthy=healthy,
        import_fails_at=next(stops, None) or stops_import(needs, snapshot),
        findings=tuple(found),
        passed={check.name: check.detail for check in checks if check.status is Status.PASSED},
        not_checked={check.name: check.detail for check in checks if check.status is Status.NOT_RUN},
        remedies=tuple(offer.remedy for offer in offers),
        ruled_out=tuple(ruled_out),
        libraries=predicted_files(Search(snapshot, needs)) if needs.os == snapshot.os else {},
    )
