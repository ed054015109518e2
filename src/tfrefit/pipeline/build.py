"""Pre-flight, Bazel and the wheel, each skipped where it has been done."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from tfrefit.build.bazel import compile_targets, jobs_for, require_same_toolchain
from tfrefit.build.dependencies import fetching
from tfrefit.build.packing import make_wheel
from tfrefit.build.plan import Plan
from tfrefit.build.receipt import finished_wheel, save_receipt
from tfrefit.build.rehearsal import rehearsal_for
from tfrefit.build.workspace import prepare_to_build
from tfrefit.core.checks import Check, failures
from tfrefit.core.console import say
from tfrefit.core.errors import StepFailed
from tfrefit.core.files import locked
from tfrefit.preflight.checks import run_preflight


def _rehearse(plan: Plan, jobs: int) -> None:
    rehearsal = replace(plan, rehearsal=True, out=None)
    with locked(rehearsal.work):
        if not finished_wheel(rehearsal):
            prepare_to_build(rehearsal)
            _compile_and_pack(rehearsal, jobs)


def _preflight(plan: Plan, jobs: int) -> list[Check]:
    prepare_to_build(plan)
    can_rehearse = not plan.rehearsal and rehearsal_for(plan)
    return run_preflight(plan, jobs=jobs, rehearse=partial(_rehearse, plan, jobs) if can_rehearse else None)


def _compile_and_pack(plan: Plan, jobs: int) -> Path:
    fetching(plan, partial(compile_targets, plan, jobs))
    # A package upgrade during a long build would leave objects of two toolchains.
    require_same_toolchain(plan)
    wheel = make_wheel(plan)
    save_receipt(plan, wheel)
    return wheel


def preflight(plan: Plan, jobs: int | None = None) -> list[Check]:
    require_same_toolchain(plan)
    with locked(plan.work):
        return _preflight(plan, jobs_for(plan, jobs))


def build(plan: Plan, jobs: int | None = None, *, skip_preflight: bool = False) -> Path:
    require_same_toolchain(plan)
    jobs = jobs_for(plan, jobs)
    with locked(plan.work):
        if wheel := finished_wheel(plan):
            say("Nothing has changed since this wheel was built.")
            return wheel
        verb = "Rehearsing" if plan.rehearsal else "Building"
        say(f"{verb} {plan.recipe.tag} for {plan.recipe.local_version}")
        if skip_preflight or plan.rehearsal:  # A rehearsal would fail as soon, and for the same reasons.
            prepare_to_build(plan)
        elif failed := failures(_preflight(plan, jobs)):
            causes = "".join(f"\n- {check.name}: {check.detail}" for check in failed)
            raise StepFailed(
                f"Pre-flight failed, so the build was not started:{causes}",
                "Fix that and build again; `tf-refit preflight` shows every check.",
            )
        return _compile_and_pack(plan, jobs)
