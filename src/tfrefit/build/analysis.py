"""Has Bazel analyse the wheel's target, and keeps the steps that it would run."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

from tfrefit.build.bazel import BazelFailed, failure, run_bazel
from tfrefit.build.flags import flags_for
from tfrefit.build.plan import Plan
from tfrefit.build.rehearsal import packaging_of
from tfrefit.build.run import Build
from tfrefit.core.cache import Cache, new_log
from tfrefit.core.data import CONFIGS
from tfrefit.core.files import write_file
from tfrefit.explain.steps import errors_in
from tfrefit.progress.graph import Graph, read_graph
from tfrefit.progress.steps import Step

_PACKAGE = "tfrefit_graph"
_STEPS = Cache("steps", tuple[Step, ...])


def _flags_for_headers(plan: Plan) -> list[str]:
    """Writes the aspect that completes the graph, if this Bazel needs it."""
    if flags := flags_for(plan.bazel, "graph_headers", package=_PACKAGE):
        write_file(plan.workspace / _PACKAGE / "BUILD", "")
        write_file(plan.workspace / _PACKAGE / "headers.bzl", (CONFIGS / "headers.bzl").read_text("utf-8"))
    return flags


def analyse(build: Build) -> Graph | None:
    """Returns the graph, or None if this Bazel accepts the target but shows none that we can read."""
    try:
        return _analyse(build, _flags_for_headers(build.plan))
    except BazelFailed as failed:
        if _PACKAGE not in errors_in(failed.log):
            raise
    return _analyse(build, [])  # Our aspect must not stop a build.


def _analyse(build: Build, more_flags: Sequence[str]) -> Graph | None:
    plan = build.plan
    log, flags = new_log("analysis", plan.digest), [*flags_for(plan.bazel, "graph"), *more_flags]
    [target] = packaging_of(plan).targets
    # The graph holds the actions' variables, and so perhaps a secret. This file has no name.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", dir=plan.work) as answer:
        if flags:
            code = run_bazel(build, flags, log, verb="aquery", targets=[f"deps({target})"], stdout=answer)
        else:
            code = run_bazel(build, ["--nobuild"], log)
        if code:
            raise failure("Bazel's analysis failed", log)
        answer.seek(0)
        try:
            graph = read_graph(answer, target)
        except (ValueError, LookupError):  # A later Bazel may print it in another form.
            return None
    if not graph.steps:
        return None
    _STEPS.save(plan.digest, graph.steps)
    return graph


def known_steps(plan: Plan) -> tuple[Step, ...]:
    """Empty until this plan has been analysed."""
    return _STEPS.load(plan.digest) or ()
