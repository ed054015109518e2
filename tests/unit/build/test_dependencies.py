from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from support import machines, plans
from support.downloads import sha256, tar_bytes, write_tree
from tfrefit.build.dependencies import fetching
from tfrefit.build.overrides import prepare_dependencies
from tfrefit.build.plan import Plan
from tfrefit.build.survey import loaded_only
from tfrefit.core.errors import Unfinished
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
    fetching(plan, lambda: seen.append(prepare_dependencies(plan)))
    assert (seen[0]["inner"] / "a.h").read_text() == "mended"


def test_bazel_is_not_left_to_download_a_cured_dependency_that_has_no_hash(with_cure_for_inner, server):
    plan = with_cure_for_inner(f'http_archive(name = "inner", url = "{server.offer("/inner", INNER)}")')
    with pytest.raises(Unfinished, match="--replace inner=PATH"):
        fetching(plan, pytest.fail)
