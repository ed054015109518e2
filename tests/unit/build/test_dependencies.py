from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from support import machines, plans
from support.downloads import commit_all, sha256, tar_bytes, write_tree
from support.preflight import build_of
from tfrefit.build.bazel import BazelFailed
from tfrefit.build.dependencies import run_with_downloads
from tfrefit.build.fallback import run_with_fallback
from tfrefit.build.overrides import pins_of, prepare_dependencies
from tfrefit.build.plan import Plan
from tfrefit.build.speedups import given_up
from tfrefit.build.survey import Survey, loaded_only
from tfrefit.core.errors import Problem, Unfinished
from tfrefit.dependencies.model import Supply
from tfrefit.patching.model import Cure, Edit
from tfrefit.source.model import Bazel, SourceTree

INNER = tar_bytes({"a.h": "broken"}, top="inner/")


@pytest.fixture
def with_cure_for_inner(tmp_path, monkeypatch):
    monkeypatch.setattr("tfrefit.build.dependencies.survey", lambda plan, pins, online: loaded_only(pins))
    cure = Cure("mend", dependency="inner", edits=(Edit("a.h", "broken", "mended"),))
    recipe = replace(plans.plan(machines.linux(), "v2.14.1"), cures=(cure,))

    def plan(workspace):
        tree = SourceTree(write_tree(tmp_path, {"WORKSPACE": workspace}), recipe.version, "0" * 64, "a test")
        return Plan(recipe, tree, Bazel(Path("bazel"), Version("6.5.0")), "digest")

    return plan


def rule(server, name, content):
    address = server.offer(f"/{name}", content)
    return f'http_archive(name="{name}", url="{address}", sha256="{sha256(content)}", strip_prefix="{name}")'


def test_a_cure_reaches_what_only_another_dependency_pins(with_cure_for_inner, server):
    outer = tar_bytes({"d.bzl": f"def more():\n    native.{rule(server, 'inner', INNER)}"}, top="outer/")
    plan = with_cure_for_inner(f'{rule(server, "outer", outer)}\nload("@outer//:d.bzl", "more")\nmore()')
    seen = []
    run_with_downloads(build_of(plan), lambda _: seen.append(prepare_dependencies(plan)))
    assert (seen[0]["inner"] / "a.h").read_text() == "mended"


def test_bazel_is_not_left_to_download_a_cured_dependency_that_has_no_hash(with_cure_for_inner, server):
    plan = with_cure_for_inner(f'http_archive(name = "inner", url = "{server.offer("/inner", INNER)}")')
    with pytest.raises(Unfinished, match="--replace inner=PATH"):
        run_with_downloads(build_of(plan), pytest.fail)


def plan_of(tree, files, tag="v2.14.1", **fields):
    recipe = replace(plans.plan(machines.linux(), tag), cures=())
    source = SourceTree(write_tree(tree, files), recipe.version, "0" * 64, "a test")
    return Plan(recipe, source, Bazel(Path("bazel"), Version("6.5.0")), "digest", **fields)


def test_a_clone_that_cannot_be_prepared_is_left_to_bazel(tmp_path):
    commit = commit_all(write_tree(tmp_path / "git" / "a", {"a.h": ""}))
    pin = f'new_git_repository(name = "a", remote = "h/lab/a", commit = "{commit}", build_file = "//:absent")'
    plan = plan_of(tmp_path / "tree", {"WORKSPACE": pin}, supply=Supply(git_mirrors=(str(tmp_path / "git"),)))
    assert run_with_downloads(build_of(plan), lambda _: prepare_dependencies(plan)) == {}
    assert plan.store.content(*pins_of(plan))


def test_clones_that_bazel_is_known_not_to_need_are_left_alone(tmp_path, monkeypatch):
    commits = {name: commit_all(write_tree(tmp_path / "git" / name, {"a.h": name})) for name in "ab"}
    pins = (f'git_repository(name = "{n}", remote = "h/lab/{n}", commit = "{c}")' for n, c in commits.items())
    supply = Supply(git_mirrors=(str(tmp_path / "git"),))
    plan = plan_of(tmp_path / "tree", {"WORKSPACE": "\n".join(pins)}, supply=supply)
    monkeypatch.setattr("tfrefit.build.dependencies.remembered_survey", lambda _: Survey(("a",), True))
    run_with_downloads(build_of(plan), lambda _: None)
    assert [pin.name for pin in pins_of(plan) if plan.store.content(pin)] == ["a"]


class TestSpeedupInADependency:
    """The newest trees' rules load a clang that the build does not use."""

    FILE = "third_party/gpus/cuda/hermetic/cuda_configure.bzl"
    RULES = tar_bytes(
        {FILE: 'load("@llvm_linux_x86_64//:version.bzl", "VERSION")'}, top="rules_ml_toolchain/"
    )

    def plan(self, tree, pin, **fields):
        clang = 'http_archive(name = "llvm_linux_x86_64", url = "large")'
        load = 'load("@rules_ml_toolchain//{}:{}", "x")'.format(*self.FILE.rsplit("/", 1))
        return plan_of(tree, {"WORKSPACE": f"{pin}\n{clang}\n{load}"}, "v2.20.0", **fields)

    def test_it_spares_the_download(self, tmp_path, server):
        plan = self.plan(tmp_path, rule(server, "rules_ml_toolchain", self.RULES))
        [folder] = run_with_downloads(build_of(plan), lambda _: prepare_dependencies(plan)).values()
        assert "llvm" not in (folder / self.FILE).read_text()
        assert loaded_only(pins_of(plan)).needed == ("rules_ml_toolchain",)
        for without in (replace(plan, speedups=False), replace(plan, no_patches=True)):
            assert prepare_dependencies(without) == {}
            assert "llvm_linux_x86_64" in loaded_only(pins_of(without)).needed

    def test_bazel_still_runs_where_we_cannot_get_that_dependency(self, tmp_path, server):
        pin = f'http_archive(name = "rules_ml_toolchain", url = "{server.url}/gone", sha256 = "{"a" * 64}")'
        plan = self.plan(tmp_path, pin)
        assert run_with_downloads(build_of(plan), lambda _: prepare_dependencies(plan)) == {}

    def test_a_second_try_that_lacks_the_download_does_not_hide_the_first_failure(
        self, tmp_path, monkeypatch
    ):
        monkeypatch.setattr("tfrefit.build.fallback.prepare_to_build", lambda plan: None)
        plan = self.plan(tmp_path, "")
        log = write_tree(tmp_path, {"log": "ERROR: Analysis of target '//a' failed"}) / "log"
        errors = [
            Unfinished("Lacking:", [Problem("No clang.", "Get it.")]),
            BazelFailed("The real cause.", "Mend it.", log),
        ]

        def bazel(build):
            raise errors.pop()

        with pytest.raises(BazelFailed, match="The real cause"):
            run_with_fallback(build_of(plan), bazel)
        assert errors == given_up(plan) == []
