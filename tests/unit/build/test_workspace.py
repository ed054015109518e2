import time
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from support import machines, plans
from support.preflight import finish
from tfrefit.build import workspace
from tfrefit.build.environment import build_variables
from tfrefit.build.manifest import manifest_of
from tfrefit.build.plan import Plan
from tfrefit.build.receipt import finished_wheel, require_free_name
from tfrefit.core.errors import RefitError
from tfrefit.core.files import write_file
from tfrefit.core.versions import parse_capabilities
from tfrefit.source.model import Bazel, SourceTree
from tfrefit.source.sealed import sealed
from tfrefit.upkeep import disk


@pytest.fixture
def plan(home, monkeypatch):
    monkeypatch.setattr(workspace, "ensure_environment", lambda _: None)
    source = sealed(
        home / "sources" / "tree", lambda draft: write_file(draft / "a" / "kernel.cc", "original")
    )
    tree = SourceTree(source, Version("2.14.1"), "0" * 64, "a test")
    return Plan(
        plans.plan(machines.linux(), "v2.14.1"), tree, Bazel(Path("bazel"), Version("6.5.0")), "digest"
    )


def for_another_gpu(plan):
    return replace(plan, recipe=replace(plan.recipe, capabilities=parse_capabilities("8.9")))


def test_plans_for_other_gpus_share_a_workspace_and_each_builds_with_its_own_rc(plan):
    other = for_another_gpu(plan)
    assert other.workspace == plan.workspace != replace(plan, toolchain_digest="another").workspace
    workspace.configure_workspace(plan)
    workspace.configure_workspace(other)
    workspace.prepare_to_build(plan)
    assert "_89" not in (plan.workspace / workspace.RC_NAME).read_text()


def test_an_edit_in_the_workspace_is_kept_aside_and_not_built(plan, capsys):
    workspace.configure_workspace(plan)
    write_file(plan.workspace / "a" / "kernel.cc", "my own edit")
    workspace.prepare_to_build(plan)
    assert (plan.workspace / "a" / "kernel.cc").read_text() == "original"
    assert (plan.work / "changed" / "a" / "kernel.cc").read_text() == "my own edit"
    assert "--patch-dir" in capsys.readouterr().err


def test_an_edit_that_reaches_the_cache_through_a_hard_link_is_not_built(plan):
    workspace.configure_workspace(plan)
    (plan.workspace / "a" / "kernel.cc").write_text("edited in place")
    with pytest.raises(RefitError, match="configure` again"):
        workspace.prepare_to_build(plan)


def test_the_shells_tensorflow_variables_and_our_secrets_do_not_reach_bazel(plan, monkeypatch):
    for name in ("TF_NEED_ROCM", "CC", "TFREFIT_REMOTE_TOKEN", "TWINE_PASSWORD", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "marked")
    assert [name for name, value in build_variables(plan).items() if value == "marked"] == ["HTTPS_PROXY"]


def test_an_added_file_is_kept_aside_too_and_a_second_edit_leaves_the_first(plan):
    for text in ("first", "second"):
        workspace.prepare_to_build(plan)
        write_file(plan.workspace / "a" / "new.cc", text)
        assert workspace.was_edited(plan)
    workspace.prepare_to_build(plan)
    assert not workspace.was_edited(plan) and not (plan.workspace / "a" / "new.cc").exists()
    assert {file.read_text() for file in plan.work.glob("changed*/a/new.cc")} == {"first", "second"}


def test_a_file_that_the_build_itself_writes_in_the_workspace_is_no_edit(plan):
    plan = replace(plan, recipe=replace(plan.recipe, bazel_options=("--profile=times.gz",)))
    workspace.prepare_to_build(plan)
    write_file(plan.workspace / "times.gz", "")
    assert not workspace.was_edited(plan)
    write_file(plan.workspace / "unforeseen", "")
    assert workspace.was_edited(plan) and not workspace.was_edited(plan, or_added_to=False)
    write_file(plan.workspace / "a" / "kernel.cc", "my own edit")
    assert workspace.was_edited(plan, or_added_to=False)


def test_a_dependency_that_was_edited_after_its_fetch_is_fetched_again(plan):
    workspace.prepare_to_build(plan)
    external = plan.output_base / "external"
    for name in ("edited", "used"):
        write_file(external / name / "a.h", "pinned")
        write_file(external / f"@{name}.marker", "")
    time.sleep(0.02)  # File times come in steps.
    write_file(external / "used" / "__pycache__" / "a.pyc", "")
    assert not workspace.was_edited(plan)
    write_file(external / "edited" / "a.h", "mine")
    assert workspace.was_edited(plan)
    workspace.prepare_to_build(plan)
    assert sorted(path.name for path in external.iterdir()) == ["@used.marker", "used"]


def test_options_in_a_workspace_that_projects_share_stop_the_build_and_stay(plan):
    workspace.configure_workspace(plan)
    write_file(plan.workspace / ".bazelrc.user", "build --copt=-O0")
    with pytest.raises(RefitError, match="Move it to the directory"):
        workspace.prepare_to_build(plan)
    assert (plan.workspace / ".bazelrc.user").read_text() == "build --copt=-O0"


def test_a_wheel_is_finished_only_for_its_plan_and_its_bytes_and_outlives_clean(plan):
    wheel = finish(plan)
    disk.free(disk.chosen_areas(None, rebuildable=True))
    assert finished_wheel(replace(plan, jobs=3)) == wheel
    assert finished_wheel(for_another_gpu(plan)) is None
    write_file(wheel, "another wheel")
    assert finished_wheel(plan) is None


def test_another_builds_wheel_of_the_same_name_in_out_stops_the_build_before_it_starts(plan, tmp_path):
    plan = replace(plan, out=str(tmp_path))
    finish(plan)
    require_free_name(plan)
    other = replace(plan, recipe=replace(plan.recipe, bazel_options=("--define=a=b",)))
    with pytest.raises(RefitError, match="from another build"):
        require_free_name(other)
    assert replace(other, out=None).wheel_folder != replace(plan, out=None).wheel_folder


def test_the_manifest_keeps_a_toolkit_whose_path_begins_like_the_home(plan, home):
    recipe = replace(plan.recipe, library_path=(f"{home}-sandbox/lib",))
    flags = "\n".join(manifest_of(replace(plan, recipe=recipe)).flags)
    assert (
        f"{home}-sandbox/lib" in flags and f"{home}/" not in flags and "$TFREFIT_HOME/environments" in flags
    )
