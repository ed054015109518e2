"""Pre-flight, Bazel and the wheel, each skipped where it has been done."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from tfrefit.build.analysis import known_steps
from tfrefit.build.bazel import Goal, compile_targets, jobs_for, require_same_toolchain
from tfrefit.build.dependencies import fetching
from tfrefit.build.environment import PackagesMissing
from tfrefit.build.fallback import with_fallback
from tfrefit.build.packing import make_wheel
from tfrefit.build.plan import Plan
from tfrefit.build.precompiling import remove_precompiled
from tfrefit.build.progress import Monitor, monitoring, result_path
from tfrefit.build.receipt import finished_wheel, require_free_name
from tfrefit.build.rehearsal import rehearsal_for
from tfrefit.build.workspace import prepare_to_build, was_edited
from tfrefit.core.checks import Check, Status, failures
from tfrefit.core.console import say
from tfrefit.core.documents import load_cached, save_cached
from tfrefit.core.errors import StepFailed
from tfrefit.core.files import locked
from tfrefit.preflight.checks import checks_without_packages, run_preflight
from tfrefit.preflight.resources import ESTIMATE, check_disk, check_estimate, check_memory, facts_of


class _PreflightFailed(StepFailed):
    def __init__(self, checks: list[Check]) -> None:
        causes = (f"\n- {check.name}: " + check.detail.replace("\n", "\n  ") for check in failures(checks))
        super().__init__(
            f"Pre-flight failed, so the build was not started:{''.join(causes)}",
            "Fix that and build again; `tf-refit preflight` shows every check.",
        )
        self.checks = checks


def _pack(plan: Plan) -> Path:
    # A package upgrade during a long build would leave objects of two toolchains.
    require_same_toolchain(plan)
    return make_wheel(plan)


def _rehearse(plan: Plan, jobs: int) -> None:
    rehearsal = replace(plan, rehearsal=True, out=None, repeats=None)
    with locked(rehearsal.work):
        if not finished_wheel(rehearsal):
            prepare_to_build(rehearsal)
            compile_targets(rehearsal, jobs)
            _pack(rehearsal)


def _preflight(plan: Plan, jobs: int) -> list[Check]:
    passed = result_path(plan, "passes")
    passed.unlink(missing_ok=True)
    can_rehearse = not plan.rehearsal and rehearsal_for(plan)
    checks = run_preflight(plan, jobs=jobs, rehearse=partial(_rehearse, plan, jobs) if can_rehearse else None)
    if not failures(checks):
        save_cached(passed, True)
    return checks


def _require_preflight(plan: Plan, jobs: int, monitor: Monitor) -> None:
    """A pass holds for its plan, but a continued build may be on another machine or a fuller disk."""
    if load_cached(result_path(plan, "passes"), bool):
        checks = [check_disk(plan), check_memory(plan, jobs)]
        checks += [check_estimate(plan, monitor.tracker)] if monitor.tracker else []
    else:
        checks = _preflight(plan, jobs)
    if failures(checks):
        raise _PreflightFailed(checks)
    for check in checks:
        if (check.name, check.status) == (ESTIMATE, Status.PASSED):
            say(f"Pre-flight passed. Still to come: {facts_of(check)}.")


def _prepare(plan: Plan, jobs: int, monitor: Monitor) -> None:
    monitor.begin("preparing")
    try:
        prepare_to_build(plan)
    except PackagesMissing as error:
        raise _PreflightFailed(checks_without_packages(plan, error)) from None
    if steps := known_steps(plan):
        monitor.know(steps, jobs)


def preflight(plan: Plan, jobs: int | None = None) -> list[Check]:
    require_same_toolchain(plan)
    jobs = jobs_for(plan, jobs)
    with locked(plan.work), monitoring(plan, "preflight") as monitor:
        try:
            _prepare(plan, jobs, monitor)
            checks = _preflight(plan, jobs)
        except _PreflightFailed as stopped:
            checks = stopped.checks
        if failed := failures(checks):
            monitor.failure = f"{failed[0].name}: {failed[0].detail.splitlines()[0]}"
        return checks


def require_preflight(plan: Plan, jobs: int | None = None) -> None:
    """What `build` does before it compiles."""
    require_same_toolchain(plan)
    jobs = jobs_for(plan, jobs)
    with locked(plan.work), monitoring(plan, "preflight") as monitor:
        _prepare(plan, jobs, monitor)
        _require_preflight(plan, jobs, monitor)


def _compile(plan: Plan, jobs: int, monitor: Monitor) -> None:
    """What someone edits during the hours of a build must not reach the wheel unrecorded."""

    def run_bazel() -> None:
        with monitor.following() as flags:
            compile_all = partial(compile_targets, plan, jobs, Goal(flags=flags))
            with_fallback(plan, partial(fetching, plan, compile_all))

    monitor.begin("compiling")
    run_bazel()
    if was_edited(plan):
        say("Files were changed during the build. Bazel runs again, on those of the plan.")
        prepare_to_build(plan)
        run_bazel()
        if was_edited(plan, or_added_to=False):  # What is added each time is the build's own doing.
            raise StepFailed(
                f"Something keeps changing the files in {plan.workspace} or its dependencies.",
                "Stop it, and build again. To build with a change of your own, use --patch-dir.",
            )


def build(plan: Plan, jobs: int | None = None, *, skip_preflight: bool = False) -> Path:
    require_same_toolchain(plan)
    jobs = jobs_for(plan, jobs)
    with locked(plan.work):
        if wheel := finished_wheel(plan):
            say("Nothing has changed since this wheel was built.")
            return wheel
        require_free_name(plan)
        verb = "Rehearsing" if plan.rehearsal else "Building"
        say(f"{verb} {plan.recipe.tag} for {plan.recipe.local_version}")
        with monitoring(plan, "build") as monitor:
            _prepare(plan, jobs, monitor)
            # A rehearsal would fail as soon, for the same reasons.
            if not (skip_preflight or plan.rehearsal):
                _require_preflight(plan, jobs, monitor)
            _compile(plan, jobs, monitor)
            monitor.begin("packing")
            remove_precompiled(plan)
            wheel = _pack(plan)
            summary = monitor.summary()
        say(summary)
        return wheel
