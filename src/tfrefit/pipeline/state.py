"""What one task leaves for the next: each directory's plan, and the wheel built from it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tfrefit.build.plan import Plan
from tfrefit.build.receipt import finished_wheel
from tfrefit.core.console import say
from tfrefit.core.documents import fingerprint, load_document, save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.home import Area
from tfrefit.core.settings import Settings
from tfrefit.pipeline.contradictions import Configured, record_of, require_agreement

# `configure build test` must keep to one plan, even if another process configures in between.
_taken: dict[Path, Plan] = {}


@dataclass(frozen=True)
class _Stored(Plan):
    configured: Configured | None = None  # The first release did not record it.


def _parts(plan: Plan) -> dict[str, Any]:
    return {each.name: getattr(plan, each.name) for each in fields(Plan)}


def _own_file() -> Path:
    return Area.STATE.path / "plans" / f"{fingerprint(os.getcwd())}.json"


def _latest_file() -> Path:
    return Area.STATE.path / "plan.json"


def _load() -> tuple[Plan, Configured | None]:
    """This directory's plan, or else the latest."""
    path = _own_file() if _own_file().exists() else _latest_file()
    if not path.exists():
        raise RefitError("Nothing is configured yet.", "Run `tf-refit configure` first.")
    stored = load_document(path, _Stored, "plan", "Run `tf-refit configure` again.")
    return Plan(**_parts(stored)), stored.configured


def save_plan(plan: Plan, settings: Settings) -> None:
    stored = _Stored(**_parts(plan), configured=record_of(settings))
    for path in (_own_file(), _latest_file()):
        save_document(path, stored)
    _taken[_own_file()] = plan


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


def current_plan() -> Plan:
    if _own_file() not in _taken:
        plan, configured = _load()
        if not configured or configured.directory != os.getcwd():
            whose = f"in {configured.directory}" if configured else "by an earlier version of tf-refit"
            say(f"No plan is this directory's own. Taking the latest: {plan.recipe.tag}, configured {whose}.")
        require_agreement(plan, configured)
        _taken[_own_file()] = plan
    return _taken[_own_file()]


def last_wheel() -> Path:
    """The wheel of the current plan; never an older one that happens to lie around."""
    wheel = finished_wheel(current_plan()) if _own_file().exists() or _latest_file().exists() else None
    if wheel is None:
        raise RefitError(
            "No wheel has been built for the current configuration.",
            "Run `tf-refit configure build` first, or name a wheel with --wheel.",
        )
    return wheel
