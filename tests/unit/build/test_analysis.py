"""The aspect that completes Bazel 7's graph never stops a build. A function stands in for Bazel."""

from dataclasses import replace

import pytest
from packaging.version import Version

from support.graphs import compiling, packing, printed
from support.preflight import build_of, made_up_plan
from tfrefit.build import analysis
from tfrefit.build.bazel import BazelFailed


@pytest.fixture
def analyse(tmp_path, monkeypatch):
    """Gives the graph, and whether each run had the aspect. A run that has it ends with `error`."""
    plan, runs = made_up_plan(tmp_path), []
    plan = replace(plan, bazel=replace(plan.bazel, version=Version("7.4.1")))
    source = compiling("tensorflow/a.cc")
    root = replace(packing(source), label=plan.recipe.packaging.targets[0])

    def analyse(error):
        def run_bazel(build, flags, log, stdout, **options):
            runs.append(any(flag.startswith("--aspects") for flag in flags))
            log.write_text(f"$ bazel aquery {' '.join(flags)}\nERROR: {error}\n")
            stdout.writelines(printed([root, source], new=True))
            return int(runs[-1])

        monkeypatch.setattr(analysis, "run_bazel", run_bazel)
        return analysis.analyse(build_of(plan)), runs

    return analyse


def test_a_failure_of_the_aspect_is_tried_again_without_it(analyse):
    graph, runs = analyse("Analysis of aspect '//tfrefit_graph:headers.bzl%headers' failed; build aborted")
    assert runs == [True, False] and [step.file for step in graph.steps] == ["a.cc"]


def test_a_failure_of_the_source_is_reported_at_once(analyse):
    with pytest.raises(BazelFailed):
        analyse("Analysis of target '//tensorflow:a' failed; build aborted")
