"""Every rule, applied to one wheel on one machine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tfrefit.doctor.gpus import check_gpus
from tfrefit.doctor.host import check_host
from tfrefit.doctor.libraries import check_libraries
from tfrefit.doctor.model import Finding, Outcome
from tfrefit.doctor.search import Search
from tfrefit.machine.model import Machine
from tfrefit.machine.snapshot import Snapshot
from tfrefit.machine.view import FileView
from tfrefit.wheel.model import Needs

# A folder put first for one library can hide the right copy of another, which then goes before it.
_PATH_ROUNDS = 3


@dataclass(frozen=True)
class Patient:
    snapshot: Snapshot
    machine: Machine
    view: FileView


@dataclass(frozen=True)
class Prospect:
    """How a wheel fares once the search path is as good as it can be made."""

    folders: tuple[str, ...]
    ignores_path: bool  # The folders must be given to os.add_dll_directory.
    outcomes: tuple[Outcome, ...]

    @property
    def obstacles(self) -> list[Finding]:
        return [finding for finding in findings_in(self.outcomes) if finding.blocking]


def findings_in(outcomes: Iterable[Outcome]) -> tuple[Finding, ...]:
    return tuple(outcome for outcome in outcomes if isinstance(outcome, Finding))


def _check_edits(needs: Needs) -> Iterator[Finding]:
    if needs.contradictions:
        text = (
            f"Its build_info cannot be trusted: {'; '.join(needs.contradictions)}. Editing that file only "
            "silences a check, and does not change what the binaries load."
        )
        advice = "Install the unedited wheel again, or correct this one with `tf-refit build-info`."
        yield Finding("build-info", text, advice=advice)


def examine(needs: Needs, patient: Patient, first: tuple[str, ...] = ()) -> tuple[Outcome, ...]:
    machine = patient.machine
    if (needs.os, needs.arch) != (machine.os, machine.arch):
        made_for, here = (f"{one.os.title()} on {one.arch}" for one in (needs, machine))
        return (Finding("wrong-platform", f"It is for {made_for}, and this machine is {here}."),)
    search = Search(patient.snapshot, patient.view, needs, first)
    return (
        *check_libraries(needs, search, machine),
        *check_gpus(needs, search, machine),
        *check_host(needs, search, machine),
        *_check_edits(needs),
    )


def prospect_of(needs: Needs, patient: Patient) -> Prospect:
    """Each path fix is tried out, not assumed to work."""
    folders: tuple[str, ...] = ()
    outcomes = examine(needs, patient)
    unfound = {file for finding in findings_in(outcomes) if finding.path_fix for file in finding.libraries}
    for _ in range(_PATH_ROUNDS):
        fixes = (folder for finding in findings_in(outcomes) for folder in finding.path_fix)
        if (better := tuple(dict.fromkeys((*fixes, *folders)))) == folders:
            break
        folders, outcomes = better, examine(needs, patient, better)
    search = Search(patient.snapshot, patient.view, needs)
    moved = (library for library in needs.libraries if library.file in unfound)
    return Prospect(folders, any(map(search.ignores_path, moved)), outcomes)
