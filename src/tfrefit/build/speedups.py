"""The ways in which a build is made faster than upstream's. One that is in the way is given up."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tfrefit.build.plan import Plan
from tfrefit.core.cache import Cache
from tfrefit.core.data import load_table
from tfrefit.explain.steps import errors_in
from tfrefit.patching.apply import is_needed
from tfrefit.patching.model import Edit
from tfrefit.releases import Scoped
from tfrefit.source.tree import reader

SECOND_PYTHON, PRECOMPILED_HEADERS = "second-python", "precompiled-headers"
_GIVEN_UP = Cache("speedups", list[str])


@dataclass(frozen=True)
class Speedup(Scoped):
    unless: str | None = None  # Found in an option of the user's.
    options: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    edits_in: Mapping[str, tuple[Edit, ...]] = field(default_factory=dict)  # By dependency.
    failure: str | None = None  # Found in Bazel's line on a failed step that this may be to blame for.
    compiler: str | None = None
    in_rehearsal: bool = False
    on_workers: bool = False
    can_fail: bool = True


@dataclass(frozen=True)
class _Table:
    failed_analysis: str
    speedup: dict[str, Speedup]


def given_up(plan: Plan) -> list[str]:
    return _GIVEN_UP.load(plan.digest) or []


def set_given_up(plan: Plan, names: Collection[str]) -> None:
    _GIVEN_UP.save(plan.digest, sorted(names))


def _suits(speedup: Speedup, plan: Plan) -> bool:
    recipe, read = plan.recipe, reader(plan.source.path)
    return (
        speedup.covers(recipe.version, recipe.os)
        and speedup.compiler in (None, recipe.compiler.kind)
        and (speedup.in_rehearsal or not plan.rehearsal)
        and (speedup.on_workers or not plan.remote_executor)
        and not (speedup.unless and any(re.search(speedup.unless, option) for option in recipe.bazel_options))
        and not (plan.no_patches and speedup.edits_in)
        and not (plan.no_patches and any(is_needed(edit, read(edit.file)) for edit in speedup.edits))
    )


def speedups_of(plan: Plan) -> dict[str, Speedup]:
    table, left_out = load_table("speedups", _Table).speedup if plan.speedups else {}, given_up(plan)
    return {name: each for name, each in table.items() if name not in left_out and _suits(each, plan)}


def speedup_edits(plan: Plan) -> list[Edit]:
    return [edit for speedup in speedups_of(plan).values() for edit in speedup.edits]


def speedup_options(plan: Plan) -> list[str]:
    return [option for speedup in speedups_of(plan).values() for option in speedup.options]


def failed_in_analysis(log: Path) -> bool:
    return bool(re.search(load_table("speedups", _Table).failed_analysis, errors_in(log)))


def suspects(plan: Plan, log: Path) -> list[str]:
    """The speed-ups that may have caused the failure in this log of Bazel's."""
    if failed_in_analysis(log):
        return [name for name, each in speedups_of(plan).items() if each.can_fail]
    errors = errors_in(log)
    return [
        name for name, each in speedups_of(plan).items() if each.failure and re.search(each.failure, errors)
    ]
