"""Why a wheel will not import or use the GPU on a machine, and what to do about it."""

from __future__ import annotations

from dataclasses import replace

from tfrefit.core.checks import Check, Status
from tfrefit.doctor.examination import Patient, examine, findings_in, prospect_of
from tfrefit.doctor.model import Diagnosis, Finding
from tfrefit.doctor.remedies import remedies_for
from tfrefit.doctor.variables import check_variables
from tfrefit.machine.model import Machine
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import Snapshot
from tfrefit.machine.view import FileView
from tfrefit.wheel.model import Needs


def findings(needs: Needs, snapshot: Snapshot, machine: Machine) -> tuple[Finding, ...]:
    """What stands between this wheel and this machine. Slips in its variables are left to `diagnose`."""
    return findings_in(examine(needs, Patient(snapshot, machine, FileView(snapshot))))


def diagnose(needs: Needs, snapshot: Snapshot) -> Diagnosis:
    patient = Patient(snapshot, resolve(snapshot), FileView(snapshot))
    slips = tuple(check_variables(snapshot, patient.view))
    outcomes = (*examine(needs, patient), *slips)
    found = sorted(findings_in(outcomes), key=lambda finding: not finding.blocking)
    healthy = not any(finding.blocking for finding in found)
    prospect = prospect_of(needs, patient)
    prospect = replace(prospect, outcomes=prospect.outcomes + slips)
    remedies, ruled_out = ([], []) if healthy else remedies_for(needs, prospect, patient)
    unfound = {file for finding in found for file in finding.libraries}
    at_import = (library.file for library in needs.libraries if library.at_import)
    checks = [outcome for outcome in outcomes if isinstance(outcome, Check)]
    return Diagnosis(
        subject=f"{needs.name.replace('_', '-')} {needs.version}",
        machine=patient.machine.name,
        healthy=healthy,
        import_fails_at=next((file for file in at_import if file in unfound), None),
        findings=tuple(found),
        passed={check.name: check.detail for check in checks if check.status is Status.PASSED},
        not_checked={check.name: check.detail for check in checks if check.status is Status.NOT_RUN},
        remedies=tuple(remedies),
        ruled_out=tuple(ruled_out),
    )
