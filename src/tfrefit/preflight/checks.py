"""Tries what is most likely to break, cheapest first. A stage reports all that it finds, and ends the run."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from tfrefit.build.analysis import analyse
from tfrefit.build.bazel import BazelFailed, DownloadFailed
from tfrefit.build.dependencies import fetching
from tfrefit.build.environment import PackagesMissing
from tfrefit.build.fallback import with_fallback
from tfrefit.build.overrides import pins_of
from tfrefit.build.plan import Plan
from tfrefit.build.progress import Monitor, monitoring
from tfrefit.build.survey import missing
from tfrefit.core.checks import Check, Status, failures
from tfrefit.core.console import say
from tfrefit.core.errors import RefitError, Unfinished
from tfrefit.explain.logs import explain_file
from tfrefit.preflight.advice import describe_failure
from tfrefit.preflight.generated import GENERATED, check_generated
from tfrefit.preflight.imports import IMPORTS, check_imports
from tfrefit.preflight.jobs import AFTER_FAILURE, run_jobs
from tfrefit.preflight.last_mile import check_last_mile
from tfrefit.preflight.memo import Memo
from tfrefit.preflight.probes import probes
from tfrefit.preflight.resources import ESTIMATE, check_disk, check_estimate, check_memory
from tfrefit.preflight.riskiest import RISKIEST, check_riskiest
from tfrefit.preflight.sources import SOURCES, check_sources
from tfrefit.progress.graph import Graph

REHEARSAL, DEPENDENCIES, ANALYSIS, LAST_MILE = "rehearsal", "dependencies", "analysis", "last mile"
_AFTER_ANALYSIS = (GENERATED, IMPORTS, LAST_MILE, RISKIEST, ESTIMATE)
Rehearse = Callable[[], object] | None


def _not_reached(*names: str) -> list[Check]:
    return [Check(name, Status.NOT_RUN, AFTER_FAILURE) for name in names]


def _since(began: float) -> float:
    return round(time.monotonic() - began, 1)


def _check_rehearsal(plan: Plan, rehearse: Rehearse) -> Check:
    if rehearse is None:
        return Check(REHEARSAL, Status.NOT_RUN, f"none fits this source of {plan.recipe.tag}")
    say("Rehearsing the build")
    began = time.monotonic()
    try:
        rehearse()
        status, detail = Status.PASSED, "the tag's own CUDA rules build a kernel under Bazel"
    except RefitError as error:
        status, detail = Status.FAILED, f"{error.cause}\nnext: {error.next_step}"
    return Check(REHEARSAL, status, detail, _since(began))


def check_toolchain(plan: Plan, *, jobs: int, rehearse: Rehearse) -> list[Check]:
    """What needs none of the tree's dependencies. `rehearse` raises RefitError if the rehearsal fails."""
    memo = Memo(plan.toolchain_digest, plan.workspace, {})
    stages: dict[str, Callable[[], list[Check]]] = {
        "toolchain": lambda: run_jobs(plan, probes(plan.recipe), memo, at_once=jobs)
    }
    if not plan.rehearsal:
        stages[SOURCES] = lambda: check_sources(plan, jobs)
        stages[REHEARSAL] = lambda: [_check_rehearsal(plan, rehearse)]
    checks = [check_disk(plan), check_memory(plan, jobs)]
    for name, stage in stages.items():
        checks += _not_reached(name) if failures(checks) else stage()
    return checks


def _guarded(name: str, check: Callable[[], list[Check]]) -> list[Check]:
    """For a check that reads the tree. One that we cannot understand may still be one that Bazel builds."""
    try:
        return check()
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        return [Check(name, Status.NOT_RUN, f"tf-refit cannot read this tree: {error}")]


def _check_analysis(plan: Plan) -> tuple[list[Check], Graph | None]:
    say("Getting the dependencies, and having Bazel analyse the wheel's target")
    began = time.monotonic()
    try:
        graph = with_fallback(plan, partial(fetching, plan, partial(analyse, plan)))
    except (Unfinished, DownloadFailed) as error:
        return [Check(DEPENDENCIES, Status.FAILED, str(error), _since(began)), *_not_reached(ANALYSIS)], None
    except BazelFailed as error:
        detail = describe_failure(plan, explain_file(error.log), error.log)
        unknown = Check(DEPENDENCIES, Status.NOT_RUN, "the analysis did not get far enough to say")
        return [unknown, Check(ANALYSIS, Status.FAILED, detail, _since(began))], None
    fetched = "Bazel has all that it needs, and each has its pinned hash"
    if replaced := len(plan.supply.replacements):
        fetched += f", except the {replaced} that you replaced"
    size = f", which takes {len(graph.steps):,} steps" if graph else ""
    return [
        Check(DEPENDENCIES, Status.PASSED, fetched),
        Check(ANALYSIS, Status.PASSED, f"Bazel accepts the wheel's target{size}", _since(began)),
    ], graph


def _check_tree(plan: Plan, jobs: int, monitor: Monitor) -> list[Check]:
    monitor.begin("pre-flight's analysis")
    checks, graph = _check_analysis(plan)
    monitor.begin("pre-flight's last mile")
    if failures(checks):
        checks += _not_reached(GENERATED, IMPORTS)
    else:
        checks += _guarded(GENERATED, partial(check_generated, plan))
        checks += _guarded(IMPORTS, lambda: [check_imports(plan)])
    checks += _guarded(LAST_MILE, partial(check_last_mile, plan, graph))
    if failures(checks):
        return checks + _not_reached(RISKIEST, ESTIMATE)
    if graph is None:
        reason = f"tf-refit cannot read the actions of Bazel {plan.bazel.version}"
        return checks + [Check(name, Status.NOT_RUN, reason) for name in (RISKIEST, ESTIMATE)]
    monitor.know(graph.steps, jobs)
    monitor.begin("pre-flight's riskiest steps")
    checks += _guarded(RISKIEST, partial(check_riskiest, plan, graph, monitor, jobs))
    if failures(checks):
        return checks + _not_reached(ESTIMATE)
    return [*checks, check_estimate(plan, monitor.know(graph.steps, jobs))]


def checks_without_packages(plan: Plan, error: PackagesMissing) -> list[Check]:
    """A machine that cannot reach a package index is seldom short of packages alone."""
    detail = str(error)
    if names := sorted({pin.name for pin in missing(plan, pins_of(plan))}):
        detail += (
            f"\nThese pinned dependencies are not here either: {', '.join(names)}."
            "\n  next: `tf-refit deps` gives their addresses and hashes. With no network, use a bundle that "
            "`tf-refit mirror` made elsewhere."
        )
    return [
        Check(DEPENDENCIES, Status.FAILED, detail),
        *_not_reached("toolchain", ANALYSIS, *_AFTER_ANALYSIS),
    ]


def run_preflight(plan: Plan, *, jobs: int, rehearse: Rehearse) -> list[Check]:
    """The workspace must be configured and locked."""
    with monitoring(plan) as monitor:
        monitor.begin("pre-flight's toolchain checks")
        checks = check_toolchain(plan, jobs=jobs, rehearse=rehearse)
        if plan.rehearsal:
            return checks
        if failures(checks):
            return checks + _not_reached(DEPENDENCIES, ANALYSIS, *_AFTER_ANALYSIS)
        return checks + _check_tree(plan, jobs, monitor)
