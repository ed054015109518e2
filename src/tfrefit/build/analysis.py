"""Has Bazel analyse the wheel's target, and keeps the steps that it would run."""

from __future__ import annotations

import tempfile

from tfrefit.build.bazel import bazel_command, failure, new_log, run_bazel
from tfrefit.build.flags import flags_for
from tfrefit.build.plan import Plan
from tfrefit.build.progress import result_path
from tfrefit.build.rehearsal import packaging_of
from tfrefit.core.documents import load_cached, save_cached
from tfrefit.progress.graph import Graph, read_graph
from tfrefit.progress.steps import Step


def analyse(plan: Plan) -> Graph | None:
    """None if this Bazel accepts the target but shows no graph that we can read."""
    log, flags = new_log(plan, "analysis"), flags_for(plan.bazel, "graph")
    [target] = packaging_of(plan).targets
    query = bazel_command(plan, flags, verb="aquery", targets=[f"deps({target})"])
    # The graph holds the actions' variables, and so perhaps a secret. This file has no name.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", dir=plan.work) as answer:
        if run_bazel(plan, query if flags else bazel_command(plan, ["--nobuild"]), log, stdout=answer):
            raise failure("Bazel's analysis failed", log)
        answer.seek(0)
        try:
            graph = read_graph(answer, target)
        except (ValueError, LookupError):  # A later Bazel may print it in another form.
            return None
    if not graph.steps:
        return None
    save_cached(result_path(plan, "steps"), graph.steps)
    return graph


def known_steps(plan: Plan) -> tuple[Step, ...]:
    """Empty until this plan has been analysed."""
    return load_cached(result_path(plan, "steps"), tuple[Step, ...]) or ()
