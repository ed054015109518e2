"""Which plan a task takes, and what it does about settings that disagree with it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from support.cli import tf_refit
from support.downloads import write_tree
from support.machines import linux
from support.preflight import finish, made_up_plan
from tfrefit.core.documents import save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.settings import load_settings, load_wheels
from tfrefit.pipeline import state
from tfrefit.upkeep import disk

DIFF = "--- a/f.h\n+++ b/f.h\n@@ -1,2 +1,2 @@\n keep\n-old\n+new\n"


@pytest.fixture(autouse=True)
def go(tmp_path, monkeypatch):
    def go(name):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        return Path.cwd()

    go("a")
    return go


def configure(gpu="8.6", config=None, **flags):
    plan = made_up_plan(Path.cwd(), linux(gpus=[gpu]))
    state.save_plan(plan, load_settings(flags, config))
    return plan


def in_a_new_process(function=state.current_plan):
    state._taken.clear()
    return function()


def test_each_directory_has_its_own_plan_and_one_without_is_told_whose_it_gets(go, capsys):
    first, _, second = configure("7.5"), go("b"), configure("8.6")
    assert in_a_new_process() == second
    go("a")
    assert in_a_new_process() == first == in_a_new_process(state.earlier_plan)
    assert not capsys.readouterr().err
    other = go("c").with_name("b")
    assert in_a_new_process() == second and in_a_new_process(state.earlier_plan) is None
    assert f"configured in {other}" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["build", "preflight", "deps", "test", "mirror", "publish --to index"])
def test_no_task_ignores_a_setting_that_contradicts_the_plan(task):
    configure()
    said = tf_refit(*task.split(), env={"TFREFIT_COMPUTE": "7.5"}, code=2).stderr
    assert "TFREFIT_COMPUTE" in said and "tf-refit configure" in said


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tag", "2.15"),
        ("cudnn", "/opt/cudnn"),
        ("compute", "7.5"),
        ("xla", "false"),
        ("speedups", "false"),
        ("bazel_options", "--action_env=TOKEN=another"),
        ("replace", "grpc=elsewhere"),
        ("out", "wheels"),
    ],
)
def test_a_setting_that_configure_was_not_told_is_refused(name, value):
    plan = configure(bazel_options=["--action_env=TOKEN=one"], compute="8.6")
    Path("tf-refit.toml").write_text('jobs = 3\ncompute = "86"')
    assert in_a_new_process() == plan
    Path("tf-refit.toml").write_text(f'{name} = "{value}"')
    with pytest.raises(RefitError, match=rf"{name} in tf-refit\.toml"):
        in_a_new_process()


def test_a_relative_path_in_the_config_file_is_no_change():
    Path("../bazel").touch()
    Path("tf-refit.toml").write_text('bazel = "../bazel"')
    assert configure() == in_a_new_process()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('without = "nccl"', ""),
        ("xla = false", 'xla = ""'),
        ('bazel_options = ["--copt=-O1", "--copt=-g"]', 'bazel_options = ["--copt=-g"]'),
        ('replace = { a = "x", b = "y" }', 'replace = { a = "x" }'),
    ],
)
def test_a_setting_taken_out_of_the_file_is_noticed_in_any_directory(go, before, after):
    (file := Path.cwd() / "tf-refit.toml").write_text(before)
    plan = configure()
    for directory in "ab":
        go(directory)
        file.write_text(before)
        assert in_a_new_process() == plan
        file.write_text(after)
        with pytest.raises(RefitError, match=f"{before.split()[0]} has been taken out"):
            in_a_new_process()


def test_what_had_no_effect_may_be_taken_out_and_a_file_that_is_gone_is_a_warning(capsys):
    Path("tf-refit.toml").write_text('tag = "2.14.1"\njobs = 2\nforce = false\ncompute = 7.5')
    plan = configure(compute="8.6")
    Path("tf-refit.toml").write_text('tag = "2.14.1"')
    assert in_a_new_process() == plan and not capsys.readouterr().err
    Path("tf-refit.toml").unlink()
    assert in_a_new_process() == plan and "is gone" in capsys.readouterr().err


def test_what_a_flag_overruled_at_configure_stays_overruled_until_it_is_said_anew(monkeypatch):
    Path("tf-refit.toml").write_text('compute = "7.5"')
    plan = configure(compute="8.6")
    assert in_a_new_process() == plan
    monkeypatch.setenv("TFREFIT_COMPUTE", "7.5")
    with pytest.raises(RefitError, match="TFREFIT_COMPUTE"):
        in_a_new_process()


def test_a_variable_need_not_be_repeated_and_still_outranks_the_file(monkeypatch):
    monkeypatch.setenv("TFREFIT_COMPUTE", "8.6")
    plan = configure()
    Path("tf-refit.toml").write_text('compute = "7.5"')
    assert in_a_new_process() == plan
    configure()
    monkeypatch.delenv("TFREFIT_COMPUTE")
    assert in_a_new_process() == plan


def test_the_file_that_counts_is_the_one_that_configure_read():
    write_tree(Path(), {"tf-refit.toml": 'compute = "7.5"', "other.toml": 'compute = "8.6"'})
    plan = configure(config="other.toml")
    assert in_a_new_process() == plan
    Path("other.toml").write_text('compute = "9.0"')
    with pytest.raises(RefitError, match=r"compute in .*other\.toml"):
        in_a_new_process()


def test_a_directorys_own_file_is_held_against_a_borrowed_plan(go):
    configure()
    write_tree(go("b"), {"tf-refit.toml": 'tag = "2.15.0"'})
    with pytest.raises(RefitError, match=r"tag in tf-refit\.toml"):
        in_a_new_process()


def test_a_patch_added_since_configure_is_not_left_out_in_silence():
    patches = write_tree(Path("patches"), {"one.patch": DIFF})
    plan = configure(patch_dir="patches")
    write_tree(patches, {"notes.txt": ""})
    assert in_a_new_process() == plan
    write_tree(patches, {"two.patch": DIFF})
    with pytest.raises(RefitError, match=r"patch directory .* has changed"):
        in_a_new_process()


def test_a_plan_of_the_first_release_knows_no_flags_so_a_file_only_warns(home, capsys):
    plan = made_up_plan(Path.cwd())
    save_document(home / "state" / "plan.json", plan)
    Path("tf-refit.toml").write_text('compute = "7.5"')
    assert in_a_new_process() == plan == in_a_new_process(state.earlier_plan)
    assert "compute in tf-refit.toml" in capsys.readouterr().err


def test_a_chain_of_tasks_keeps_its_plan_while_another_process_configures(home):
    plan = configure()
    for file in (home / "state").rglob("*.json"):
        save_document(file, replace(plan, toolchain_digest="another"))
    assert state.current_plan() == plan


def test_a_damaged_plan_is_never_replaced_by_another_directorys(home):
    configure()
    (own,) = (home / "state" / "plans").iterdir()
    own.write_text(own.read_text()[:500])
    with pytest.raises(RefitError, match="configure` again"):
        in_a_new_process()


def test_no_secret_is_stored_and_clean_frees_every_plan(home, monkeypatch):
    monkeypatch.setenv("TFREFIT_SOURCE", "https://me:hunter22@example.invalid/tf.tar")
    configure()
    stored = list((home / "state").rglob("*.json"))
    assert len(stored) == 2 and all("hunter22" not in file.read_text() for file in stored)
    assert {file.stat().st_mode & 0o077 for file in stored} == {0}
    assert json.loads((home / "state" / "plan.json").read_text())["recipe"]["tag"] == "v2.14.1"
    disk.free(disk.chosen_areas("state", rebuildable=False))
    assert not any(file.exists() for file in stored)


def test_the_wheels_of_a_batch_are_stored_beside_the_directorys_own_plan(home):
    assert state.stored_plans() == []
    own = configure()
    Path("wheels.toml").write_text("[[wheel]]\ncompute = 7.5\n[[wheel]]\ncompute = 6.1")
    for settings in load_wheels({}, "wheels.toml"):
        state.save_plan(made_up_plan(Path.cwd(), linux(gpus=[str(settings.compute[0])])), settings)
    (home / "state" / "plans" / "damaged.json").write_text("{")
    stored = state.stored_plans()
    found = {each.entry and each.entry.number: str(each.recipe.capabilities[0]) for each in stored}
    assert found == {None: "8.6", 1: "7.5", 2: "6.1"}
    assert {each.configured.directory for each in stored} == {str(Path.cwd())}
    assert in_a_new_process() == own


def test_publish_takes_this_directorys_last_batch_and_never_another_directorys_wheel(go):
    older = finish(configure("8.6"))
    Path("wheels.toml").write_text("[[wheel]]\ncompute = 7.5\n[[wheel]]\ncompute = 6.1")
    state.remember_batch(wheels := load_wheels({}, "wheels.toml"))
    plans = [made_up_plan(Path.cwd(), linux(gpus=[str(each.compute[0])])) for each in wheels]
    for plan, settings in zip(plans, wheels, strict=True):
        state.save_plan(plan, settings)
    batch = list(map(finish, plans))
    assert in_a_new_process(state.last_wheels) == batch
    configure("8.6")
    assert in_a_new_process(state.last_wheels) == [older]
    go("b")
    with pytest.raises(RefitError, match="No wheel has been built"):
        in_a_new_process(state.last_wheels)
