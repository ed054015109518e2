"""What one task leaves for the next: the plan, and the wheel built from it."""

from __future__ import annotations

from pathlib import Path

from tfrefit.build.plan import Plan
from tfrefit.build.receipt import finished_wheel
from tfrefit.core.documents import load_document, save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.home import Area

# `configure build` must build its own plan, even if another process configures in between.
_configured_here: dict[Path, Plan] = {}


def _plan_file() -> Path:
    return Area.STATE.path / "plan.json"


def save_plan(plan: Plan) -> None:
    save_document(_plan_file(), plan)
    _configured_here[_plan_file()] = plan


def earlier_plan() -> Plan | None:
    """The plan that `configure` is about to replace, if it can be read."""
    try:
        return current_plan()
    except RefitError:
        return None


def current_plan() -> Plan:
    path = _plan_file()
    if path not in _configured_here:
        if not path.exists():
            raise RefitError("Nothing is configured yet.", "Run `tf-refit configure` first.")
        _configured_here[path] = load_document(path, Plan, "plan", "Run `tf-refit configure` again.")
    return _configured_here[path]


def last_wheel() -> Path:
    """The wheel of the current plan; never an older one that happens to lie around."""
    wheel = finished_wheel(current_plan()) if _plan_file().exists() else None
    if wheel is None:
        raise RefitError(
            "No wheel has been built for the current configuration.",
            "Run `tf-refit configure build` first, or name a wheel with --wheel.",
        )
    return wheel
