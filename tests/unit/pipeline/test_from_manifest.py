"""`configure --from-manifest` on made-up machines. tests/real/test_same_again.py builds from one."""

import json
from dataclasses import fields, replace

import pytest
from packaging.version import Version

from support import machines, plans
from support.cli import tf_refit
from support.indexes import built_wheel, write_wheel
from support.interface import SAMPLES
from support.labs import manifest_of
from support.preflight import made_up_plan
from tfrefit.build.manifest import manifest_of as manifest_of_plan
from tfrefit.build.packages import packages_to_install, with_pinned_packages
from tfrefit.build.plan import environment_of
from tfrefit.core.documents import to_json
from tfrefit.core.errors import RefitError
from tfrefit.core.request import Request
from tfrefit.core.settings import load_settings
from tfrefit.pipeline.configure import dry_run_recipe
from tfrefit.pipeline.earlier import read_earlier, settings_for
from tfrefit.pipeline.repeating import require_same_inputs
from tfrefit.wheel.differences import differences

GITHUB = "https://github.com/tensorflow/tensorflow/archive/refs/tags/{}.tar.gz"
CHOICES = {
    "compute": "6.1,7.5", "cpu_flags": (), "xla": False, "without": ("nccl",), "system_libs": ("curl",),
    "bazel_options": ("--copt=-O1", "--define=a=b c"), "build_packages": ("six==1.15.0",), "patches": False,
}  # fmt: skip


def two_toolchains(**keys):
    machine = machines.linux(compilers=["gcc 12.3.0", "gcc 9.4.0"], python="3.10.4", **keys)
    machines.add_cudnn(machine, "8.6.0", machines.add_cuda(machine, "11.8"))
    return machine


def earlier_build(machine, tag="v2.14.1", **choices):
    recipe = plans.plan(machine, tag, **choices)
    no_patches = not choices.get("patches", True)
    return recipe, replace(manifest_of(recipe), source_origin=GITHUB.format(tag), no_patches=no_patches)


def planned(manifest, machine, tmp_path, **flags):
    flags["snapshot"] = str(machines.save(machine, tmp_path))
    return dry_run_recipe(settings_for(manifest, flags, None), None, manifest)


@pytest.mark.parametrize("tag", ["v2.14.1", "v2.12.1"])
@pytest.mark.parametrize("choices", [{}, CHOICES | {"cuda": "11.8", "compiler": "gcc-9"}])
def test_the_same_recipe_comes_back_whatever_the_settings_have_become(tmp_path, monkeypatch, tag, choices):
    recipe, manifest = earlier_build(two_toolchains(), tag, **choices)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tf-refit.toml").write_text(
        "tag = '2.15.0'\nbazel_options = ['--copt=-g']\nnccl = 'installed'"
    )
    monkeypatch.setenv("TFREFIT_COMPUTE", "9.0")
    again = planned(manifest, two_toolchains(gpus=["8.9"]), tmp_path)
    assert replace(again, reasons=(), warnings=()) == replace(recipe, reasons=(), warnings=())


def test_every_setting_that_decides_a_wheel_is_taken_from_the_manifest(tmp_path, monkeypatch):
    names = set()

    def noting(flags, config, recorded=()):
        names.update(recorded)
        return load_settings(flags, config)

    monkeypatch.setattr("tfrefit.pipeline.earlier.load_settings", noting)
    _, manifest = earlier_build(machines.linux())
    settings_for(manifest, {"snapshot": str(machines.save(machines.linux(), tmp_path))}, None)
    assert {each.name for each in fields(Request)} - names == {"output_root", "fetch_tools"}


def test_a_flag_outranks_the_manifest_and_an_option_adds_to_it(tmp_path):
    _, manifest = earlier_build(machines.linux(), **CHOICES)
    again = planned(manifest, machines.linux(), tmp_path, compute="8.6", bazel_options=["--copt=-g"])
    assert list(map(str, again.capabilities)) == ["8.6"]
    assert again.bazel_options == (*CHOICES["bazel_options"], "--copt=-g")


def test_an_option_with_a_secret_is_taken_from_the_settings_or_left_out(tmp_path, monkeypatch):
    option = "--remote_header=x-api-key=hunter22"
    _, manifest = earlier_build(machines.linux(), bazel_options=(option,))
    assert "hunter22" not in to_json(manifest)
    assert planned(manifest, machines.linux(), tmp_path).bazel_options == ()
    monkeypatch.setenv("TFREFIT_BAZEL_OPTIONS", option)
    assert planned(manifest, machines.linux(), tmp_path).bazel_options == (option,)


def test_a_source_that_is_gone_is_not_replaced_by_the_releases_own(tmp_path):
    manifest = replace(earlier_build(machines.linux())[1], source_origin=str(tmp_path / "fork"))
    with pytest.raises(RefitError, match="fork, is not here"):
        planned(manifest, machines.linux(), tmp_path)
    assert planned(manifest, machines.linux(), tmp_path, source="").tag == "v2.14.1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dry_run_lists_what_differs_and_writes_nothing(tmp_path, home, encoding):
    manifest = replace(earlier_build(machines.linux())[1], patches={"ours": "0"}, cures={"ours": "0"})
    (file := tmp_path / "m.json").write_text(to_json(manifest), encoding, newline="\r\n")
    snapshot = machines.save(machines.linux(cuda="12.3", compilers=["gcc 11.4.0"]), tmp_path)
    said = tf_refit("configure", "--from-manifest", file, "--snapshot", snapshot, "--dry-run", code=0).stderr
    for line in (
        "CUDA: 12.2, now 12.3",
        "compiler: gcc 12.3.0, now gcc 11.4.0",
        "no longer ours",
        "--patch-dir",
    ):
        assert line in said
    assert "cuDNN:" not in said and not list(home.iterdir())


def test_a_manifest_of_the_first_release_is_planned_from(tmp_path):
    snapshot = machines.save(two_toolchains(gpus=["6.1"]), tmp_path)
    flags = [
        "--from-manifest",
        SAMPLES / "manifest-1.json",
        "--snapshot",
        snapshot,
        "--source",
        "",
        "--dry-run",
    ]
    finished = tf_refit("configure", *flags, code=0)
    assert '"compute_86"' in finished.stdout and "Python: 3.11.7, now 3.10.4" in finished.stderr
    assert "build packages" not in finished.stderr


def test_what_is_no_manifest_is_refused(tmp_path):
    plain = write_wheel(tmp_path, "tensorflow", "2.14.1", {"tensorflow/__init__.py": b""})
    (tmp_path / "list.json").write_text("[]")
    (tmp_path / "snapshot.json").write_text(json.dumps(machines.linux()))
    damaged = built_wheel(tmp_path, installed_packages=("--index-url=x",))
    for file in (
        plain,
        damaged,
        tmp_path,
        *(tmp_path / name for name in ("list.json", "snapshot.json", "no.whl")),
    ):
        with pytest.raises(RefitError):
            read_earlier(file)


def test_packages_keep_their_versions_unless_they_are_asked_for_anew():
    first = plans.plan(machines.linux(), "v2.14.1")
    installed = ("numpy==1.24.0", "six==1.15.0")
    again = with_pinned_packages(first, installed, asked=first.build_packages)
    assert [each for each in packages_to_install(again) if "numpy" in each] == ["numpy==1.24.0"]
    assert environment_of(again) != environment_of(first)
    other = plans.plan(machines.linux(), "v2.14.1", build_packages=("NumPy==1.26.4",))
    wanted = packages_to_install(with_pinned_packages(other, installed, asked=first.build_packages))
    assert {"NumPy==1.26.4", "six==1.15.0"} <= set(wanted) and "numpy==1.24.0" not in wanted


def test_the_manifest_does_not_depend_on_where_python_lies():
    recipe = plans.plan(machines.linux(), "v2.14.1")
    moved = replace(recipe, python=replace(recipe.python, path="/elsewhere/python"))
    assert manifest_of(moved) == manifest_of(recipe)
    newer = replace(recipe, python=replace(recipe.python, version=Version("3.11.9")))
    assert differences(manifest_of(recipe), manifest_of(newer)) == {"python": "Python: 3.11.7, now 3.11.9"}


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        ({"compiler": "gcc 11.4.0"}, "compiler"),
        ({"cudnn": Version("8.6.0")}, "cudnn"),
        ({"source_sha256": "1" * 64}, "source"),
        ({"replaced": {"grpc": "1" * 64}}, "replace"),
        ({"cures": {"mine": "1" * 16}}, "patch_dir"),
    ],
)
def test_another_input_than_the_earlier_builds_is_refused_unless_a_flag_asked_for_it(tmp_path, change, flag):
    plan = made_up_plan(tmp_path)
    require_same_inputs(plan, manifest_of_plan(plan), flags=())
    earlier = replace(manifest_of_plan(plan), **change)
    with pytest.raises(RefitError, match=f"--{flag.replace('_', '-')}"):
        require_same_inputs(plan, earlier, flags=["compute"])
    require_same_inputs(plan, earlier, flags=[flag])
