"""What one task leaves for the next: each directory's plan, and the wheel built from it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from tfrefit.build.plan import PLAN_FORMAT, Plan
from tfrefit.build.receipt import finished_wheel
from tfrefit.build.toolchain import digest_with, inherited_variables, nvidia_folders, toolchain_digest
from tfrefit.build.workspace import refuse_options_in
from tfrefit.core.console import say
from tfrefit.core.documents import (
    fingerprint,
    load_cached,
    load_document,
    save_cached,
    save_document,
    to_json,
)
from tfrefit.core.errors import RefitError
from tfrefit.core.home import Area
from tfrefit.core.request import configure_command
from tfrefit.core.settings import Entry, Settings
from tfrefit.pipeline.contradictions import Configured, record_of, require_agreement

_FORMAT_1_HEADERS = ("cu*.h", "crt/*.h", "nccl.h", "NvInfer*.h")
# `configure build test` must keep to one plan, even if another process configures in between.
_taken: dict[Path, Sequence[Plan]] = {}


@dataclass(frozen=True)
class StoredEntry:
    """The wheel of a batch that a plan is for."""

    config: str
    number: int
    digest: str  # Of what the file asked. That may hold secrets.
    command: tuple[str, ...] = ()  # Builds and tests it, where no file lists it.


@dataclass(frozen=True)
class Stored(Plan):
    configured: Configured | None = None  # The first release did not record it.
    entry: StoredEntry | None = None
    former_workspace: Path | None = None  # Of a plan of format 1, whose options may lie there.

    @property
    def plan(self) -> Plan:
        return Plan(**_parts(self))


def _parts(plan: Plan) -> dict[str, Any]:
    return {each.name: getattr(plan, each.name) for each in fields(Plan)}


def _file_for(*owner: object) -> Path:
    return Area.STATE.path / "plans" / f"{fingerprint(*owner)}.json"


def _own_file() -> Path:
    return _file_for(os.getcwd())


def _slot(entry: Entry, *, rehearse: bool) -> tuple[Path, StoredEntry]:
    """Each wheel of a batch has a file of its own, so that the jobs of an array never write the same one."""
    command = () if entry.is_listed else tuple(configure_command(entry.asked))
    stored = StoredEntry(entry.origin, entry.number, fingerprint(to_json(entry.asked)), command)
    return _file_for(entry.origin, entry.number, rehearse), stored


def _latest_file() -> Path:
    return Area.STATE.path / "plan.json"


def _batch_file() -> Path:
    return Area.STATE.path / "batches" / _own_file().name


def _from_format_1(stored: Stored) -> Stored:
    """Its digest of the toolchain covered fewer headers. If that still holds, today's takes its place."""
    recipe, digest = stored.recipe, stored.toolchain_digest
    folders = map(Path, nvidia_folders(recipe))
    headers = sorted(file for folder in folders for names in _FORMAT_1_HEADERS for file in folder.glob(names))
    with suppress(RefitError):
        if digest_with([file for file in headers if file.is_file()], recipe) == digest:
            digest = toolchain_digest(recipe)
    return replace(
        stored,
        toolchain_digest=digest,
        inherited=inherited_variables(recipe),
        format=PLAN_FORMAT,
        former_workspace=stored.workspace,
    )


def _read(path: Path, remedy: str = "Run `tf-refit configure` again.") -> Stored:
    stored = load_document(path, Stored, "plan", remedy, newest=PLAN_FORMAT)
    return _from_format_1(stored) if stored.format == 1 else stored


def _load() -> tuple[Plan, Configured | None]:
    """This directory's plan, or else the latest."""
    path = _own_file() if _own_file().exists() else _latest_file()
    if not path.exists():
        raise RefitError("Nothing is configured yet.", "Run `tf-refit configure` first.")
    stored = _read(path)
    if stored.former_workspace:
        refuse_options_in(stored.former_workspace)
    return stored.plan, stored.configured


def stored_plans() -> list[Stored]:
    """Every plan of this home that can be read, the newest first."""
    paths = list(_own_file().parent.glob("*.json")) or filter(Path.exists, [_latest_file()])
    plans = []
    for path in sorted(paths, key=os.path.getmtime, reverse=True):
        with suppress(RefitError):
            plans.append(_read(path))
    return plans


def save_plan(plan: Plan, settings: Settings) -> None:
    stored = Stored(**_parts(plan), configured=record_of(settings, plan))
    if settings.entry:
        path, entry = _slot(settings.entry, rehearse=settings.rehearse)
        save_document(path, replace(stored, entry=entry), private=True)  # An option may hold a secret.
        return
    for path in (_own_file(), _latest_file()):
        save_document(path, stored, private=True)
    _batch_file().unlink(missing_ok=True)
    set_current_plans([plan])


def remember_batch(wheels: Sequence[Settings]) -> None:
    """Makes all these the wheels of this directory, until `configure` is run here."""
    slots = [_slot(each.entry, rehearse=each.rehearse)[0] for each in wheels if each.entry]
    save_cached(_batch_file(), slots)


def set_current_plans(plans: Sequence[Plan]) -> None:
    """Sets the plans for the tasks that follow in this command."""
    _taken[_own_file()] = plans


def plan_of_wheel(settings: Settings) -> Plan:
    """The one that an earlier `batch` made for these settings."""
    assert settings.entry
    path, entry = _slot(settings.entry, rehearse=settings.rehearse)
    again = "Run `tf-refit batch` without --test-only, with this file and this TFREFIT_HOME."
    if not path.exists():
        raise RefitError(
            f"It has not been configured{' as a rehearsal' if settings.rehearse else ''}.", again
        )
    stored = _read(path, again)
    if stored.entry != entry:
        raise RefitError(f"{entry.config} now asks for another wheel than was configured.", again)
    return stored.plan


def earlier_plan() -> Plan | None:
    """This directory's, if it can be read. One that names no directory may be any directory's."""
    with suppress(RefitError):
        plan, configured = _load()
        if not configured or configured.directory == os.getcwd():
            return plan
    return None


def planned_python() -> str | None:
    with suppress(RefitError):
        return _load()[0].recipe.python.path
    return None


def planned_bundle() -> Path | None:
    with suppress(RefitError):
        return _load()[0].offline
    return None


def _current_plans() -> Sequence[Plan]:
    if _own_file() not in _taken:
        plan, configured = _load()
        if not configured or configured.directory != os.getcwd():
            whose = f"in {configured.directory}" if configured else "by an earlier version of tf-refit"
            say(f"No plan is this directory's own. Taking the latest: {plan.recipe.tag}, configured {whose}.")
        require_agreement(plan, configured)
        set_current_plans([plan])
    if not _taken[_own_file()]:
        raise RefitError("`batch --dry-run` leaves no plan for the next task.", "Leave out --dry-run.")
    return _taken[_own_file()]


def current_plan() -> Plan:
    plan, *others = _current_plans()
    if others:
        raise RefitError("This task takes one wheel, and `batch` has several.", "Give `batch` --only N.")
    return plan


def _is_configured() -> bool:
    return _own_file() in _taken or _own_file().exists() or _latest_file().exists()


def _wheel_of(plan: Plan | None) -> Path:
    wheel = finished_wheel(plan) if plan else None
    if wheel is None:
        raise RefitError(
            "No wheel has been built for the current configuration.",
            "Run `tf-refit configure build` first, or name a wheel with --wheel.",
        )
    return wheel


def last_wheel() -> Path:
    """The wheel of the current plan; never an older one that happens to lie around."""
    return _wheel_of(current_plan() if _is_configured() else None)


def last_wheels() -> list[Path]:
    """The wheels of this directory's last `batch`, `fleet` or `configure`, and never another directory's."""
    if _own_file() not in _taken and (slots := load_cached(_batch_file(), list[Path])):
        return [_wheel_of(_read(slot).plan if slot.exists() else None) for slot in slots]
    is_ours = _own_file() in _taken or earlier_plan()
    return [_wheel_of(plan) for plan in _current_plans()] if is_ours else [_wheel_of(None)]
