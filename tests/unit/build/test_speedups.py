"""Which speed-ups a plan gets, and that one which is in the way is given up."""

from dataclasses import replace

import pytest

from support.downloads import write_tree
from support.preflight import build_of, made_up_plan
from tfrefit.build import workspace
from tfrefit.build.bazel import BazelFailed
from tfrefit.build.fallback import run_with_fallback
from tfrefit.build.speedups import speedups_of
from tfrefit.source.sealed import sealed

RULES = "tensorflow/tensorflow.bzl"
ANALYSIS = "ERROR: Analysis of target '//a:b' failed; build aborted"
GENERATOR = "ERROR: /w/BUILD:1:1: Executing genrule //tensorflow/python:math_ops_pygenrule failed: (Exit 132)"
COMPILE = "ERROR: /w/BUILD:1:1: Compiling tensorflow/core/a.cc failed: (Exit 1)"


@pytest.fixture
def plan(home, monkeypatch):
    monkeypatch.setattr("tfrefit.build.fallback.prepare_to_build", workspace.configure_workspace)
    text = "srcs = mine,\n        tools = [tool_name],\n"
    return made_up_plan(sealed(home / "sources" / "tree", lambda draft: write_tree(draft, {RULES: text})))


def attempts(plan, tmp_path, *errors):
    """What each run of Bazel had, when the runs end in these errors in turn."""
    seen, errors = [], list(errors)

    def run_bazel(build):
        seen.append(("--force_pic" in flags(plan), "tools" not in (plan.workspace / RULES).read_text()))
        if errors:
            (tmp_path / "log").write_text(errors.pop(0))
            raise BazelFailed("failed", "", tmp_path / "log")

    workspace.configure_workspace(plan)
    try:
        run_with_fallback(build_of(plan), run_bazel)
    except BazelFailed:
        seen.append("failed")
    return seen


def flags(plan):
    return [option for each in speedups_of(plan).values() for option in each.options]


@pytest.mark.parametrize("error", [ANALYSIS, GENERATOR])
def test_a_build_that_bazel_finishes_without_them_is_finished(plan, tmp_path, error):
    assert attempts(plan, tmp_path, error) == [(True, True), (False, False)]
    assert attempts(plan, tmp_path) == [(False, False)]


def test_only_the_suspect_is_given_up_so_that_finished_compiles_still_count(plan, tmp_path):
    before = speedups_of(plan).keys()
    attempts(plan, tmp_path, GENERATOR)
    assert before - speedups_of(plan).keys() == {"compile-once"}


def test_they_stay_if_they_were_not_to_blame(plan, tmp_path):
    assert attempts(plan, tmp_path, COMPILE) == [(True, True), "failed"]
    assert attempts(plan, tmp_path, ANALYSIS, ANALYSIS) == [(True, True), (False, False), "failed"]
    assert attempts(plan, tmp_path) == [(True, True)]


def test_only_gcc_is_told_when_to_free_its_memory_and_the_users_own_limit_wins(plan):
    def is_told(**changes):
        other = replace(plan, recipe=replace(plan.recipe, **changes))
        return any("ggc-min-heapsize" in option for option in flags(other))

    assert is_told()
    assert not is_told(compiler=replace(plan.recipe.compiler, kind="clang"))
    assert not is_told(bazel_options=("--copt=--param=ggc-min-expand=10",))


def test_the_user_can_do_without(plan):
    assert speedups_of(replace(plan, speedups=False)) == {}
    overruled = replace(plan, recipe=replace(plan.recipe, bazel_options=("--noforce_pic",)))
    for other in (overruled, replace(plan, no_patches=True)):
        assert speedups_of(plan).keys() - speedups_of(other).keys() == {"compile-once"}
