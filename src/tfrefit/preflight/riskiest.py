"""Builds the riskiest steps for real. They are steps of the build itself, which does not repeat them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable

from tfrefit.build.bazel import BazelFailed, Goal, compile_targets
from tfrefit.build.plan import Plan
from tfrefit.build.progress import Monitor
from tfrefit.build.speedups import failed_in_analysis, suspects
from tfrefit.core.checks import Check, Status
from tfrefit.core.console import say
from tfrefit.core.data import render
from tfrefit.core.files import write_file
from tfrefit.explain.logs import explain_each, explain_file
from tfrefit.preflight.advice import describe_failure
from tfrefit.preflight.includes import Includes
from tfrefit.preflight.risks import Risks, choose_risks
from tfrefit.progress.graph import Graph
from tfrefit.progress.steps import Step
from tfrefit.source.labels import dependency_of

RISKIEST, EMPTY_ENVIRONMENT = "riskiest steps", "empty environment"
_PACKAGE = "tfrefit_preflight"


def _goal(plan: Plan, risks: Risks, flags: tuple[str, ...]) -> Goal:
    outputs = {step.output: 1 for step in risks.wanted}
    labels = sorted({step.label for step in risks.wanted})
    write_file(
        plan.workspace / _PACKAGE / "riskiest.bzl", render("riskiest.bzl.j2", outputs=outputs, labels=labels)
    )
    write_file(
        plan.workspace / _PACKAGE / "BUILD",
        'load(":riskiest.bzl", "riskiest")\n\nriskiest(name = "riskiest")\n',
    )
    return Goal((f"//{_PACKAGE}:riskiest",), (*flags, "--keep_going", "--nocheck_visibility"))


def _what(risks: Risks) -> str:
    counts = Counter(step.kind.name for step in risks.steps if step.source)
    compiles = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
    link = f"the link of {risks.link.file}" if risks.link else "no link, since none is cheap enough"
    return f"{len(risks.steps):,} steps, with {compiles or 'no compile'} and {link}"


def _check_empty_environments(graph: Graph, risks: Risks) -> Check:
    """A step with no PATH or LD_LIBRARY_PATH finds only the system's own programs and libraries."""

    def kinds(steps: Iterable[Step]) -> dict[tuple[str, str | None], Step]:
        return {(s.mnemonic, dependency_of(s.label)): s for s in steps if not s.has_variables}

    every, tried = kinds(graph.steps), kinds(risks.steps)
    if untried := [step.label for kind, step in every.items() if kind not in tried]:
        detail = (
            f"steps like {', '.join(untried[:3])} run with no variables, and need too much to be tried now"
        )
        return Check(EMPTY_ENVIRONMENT, Status.NOT_RUN, detail)
    detail = "a step of each kind that runs with no variables has been built" if every else "no step has one"
    return Check(EMPTY_ENVIRONMENT, Status.PASSED, detail)


def check_riskiest(plan: Plan, graph: Graph, monitor: Monitor, jobs: int) -> list[Check]:
    began, risks = time.monotonic(), choose_risks(graph, Includes(plan.workspace, plan.output_base), jobs)
    if not risks.wanted:
        return [
            Check(RISKIEST, Status.NOT_RUN, "no step can be built alone in a small part of the build's time")
        ]
    say(f"Building the riskiest {len(risks.steps):,} of {len(graph.steps):,} steps first")
    try:
        with monitor.following(risks.steps) as flags:
            compile_targets(plan, jobs, _goal(plan, risks, flags))
    except BazelFailed as failed:
        seconds = round(time.monotonic() - began, 1)
        # Our rule may be at fault, or a speed-up. The build does without the one and gives up the other.
        if failed_in_analysis(failed.log) or suspects(plan, failed.log):
            detail = (
                f"Bazel could not build them as we asked, so the build itself will tell; see {failed.log}"
            )
            return [Check(RISKIEST, Status.NOT_RUN, detail, seconds)]
        return [
            Check(
                next(iter(each.targets), RISKIEST),
                Status.FAILED,
                describe_failure(plan, each, failed.log),
                seconds,
            )
            for each in explain_each(failed.log) or [explain_file(failed.log)]
        ]
    seconds, tracker = round(time.monotonic() - began, 1), monitor.know(graph.steps, jobs)
    if unbuilt := [step for step in risks.wanted if not tracker.is_done(step)]:
        detail = f"Bazel could not be asked for {len(unbuilt):,} of them, such as {unbuilt[0].name}"
        return [Check(RISKIEST, Status.NOT_RUN, detail, seconds)]
    return [Check(RISKIEST, Status.PASSED, _what(risks), seconds), _check_empty_environments(graph, risks)]
