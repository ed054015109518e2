"""Tries what is most likely to break, cheapest first, and stops at the first failure."""

from __future__ import annotations

import time
from collections.abc import Callable

from tfrefit.build.plan import Plan
from tfrefit.core.checks import Check, Status, failures
from tfrefit.core.console import say
from tfrefit.core.errors import RefitError
from tfrefit.preflight.jobs import AFTER_FAILURE, run_jobs
from tfrefit.preflight.memo import Memo
from tfrefit.preflight.probes import probes
from tfrefit.preflight.resources import check_disk, check_memory
from tfrefit.preflight.sources import SOURCES, check_sources

REHEARSAL = "rehearsal"


def _check_rehearsal(plan: Plan, rehearse: Callable[[], object] | None) -> Check:
    if rehearse is None:
        return Check(REHEARSAL, Status.NOT_RUN, f"none fits this tree of {plan.recipe.tag}")
    say("Rehearsing the build")
    began = time.monotonic()
    try:
        rehearse()
        status, detail = Status.PASSED, "the tag's own CUDA rules build a kernel under Bazel"
    except RefitError as error:
        status, detail = Status.FAILED, f"{error.cause}\nnext: {error.next_step}"
    return Check(REHEARSAL, status, detail, round(time.monotonic() - began, 1))


def run_preflight(plan: Plan, *, jobs: int, rehearse: Callable[[], object] | None) -> list[Check]:
    """The workspace must be configured and locked. `rehearse` raises RefitError if the rehearsal fails."""
    memo = Memo(plan.toolchain_digest, plan.workspace, {})
    stages: dict[str, Callable[[], list[Check]]] = {
        "toolchain": lambda: run_jobs(plan, probes(plan.recipe), memo, at_once=jobs)
    }
    if not plan.rehearsal:
        stages[SOURCES] = lambda: check_sources(plan, jobs)
        stages[REHEARSAL] = lambda: [_check_rehearsal(plan, rehearse)]
    checks = [check_disk(plan), check_memory(plan, jobs)]
    for name, stage in stages.items():
        checks += [Check(name, Status.NOT_RUN, AFTER_FAILURE)] if failures(checks) else stage()
    return checks
