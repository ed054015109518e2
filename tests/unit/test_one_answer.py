"""Questions that several commands answer. Each has one owner, so they cannot differ."""

import json
import shutil

import pytest
from packaging.version import Version

import tfrefit
from support.cli import CHECKOUT, tf_refit
from support.downloads import source_files, write_tree
from support.machines import add_cuda, add_cudnn, linux, save
from tfrefit.core.versions import within
from tfrefit.patching.patchfile import read_patch
from tfrefit.wheel.official import official_releases

DIFF = "--- a/f.h\n+++ b/f.h\n@@ -1,2 +1,2 @@\n keep\n-old\n+new\n"
NEW_RELEASE = """
[[release]]
series = "90.0"
python = ["3.20", "3.20"]

[[release.wheel]]
os = "linux"
name = "tensorflow"
read = ["90.0.0"]
cuda = "12.5"
cudnn = "9.3"
sass = ["8.6"]
ptx = ["8.6"]
releases."90.0.0" = "3.20"
"""


def answer(*arguments, **keywords):
    return json.loads(tf_refit(*arguments, "--json", **keywords).stdout)


def test_the_newest_release_that_doctor_offers_is_one_that_it_examines_and_matrix_lists(tmp_path):
    newest, snapshot = official_releases("linux")[0].version, save(linux(), tmp_path)
    assert tf_refit("doctor", "--snapshot", snapshot, "--tensorflow", newest).returncode in (0, 1)
    assert answer("matrix", "--snapshot", snapshot)["releases"][0]["tag"] == f"v{newest}"


def test_a_new_release_is_one_entry_in_one_file(tmp_path):
    package = shutil.copytree(tfrefit.__path__[0], tmp_path / "tfrefit")
    for data in ("configs", "patches"):
        shutil.copytree(CHECKOUT / data, package / data)
    with (package / "configs" / "releases.toml").open("a") as table:
        table.write(NEW_RELEASE)
    snapshot = save(linux(cuda="12.5", cudnn="9.3.0", python="3.20.1"), tmp_path)
    flags, env = ["--snapshot", snapshot], {"PYTHONPATH": tmp_path}
    assert answer("matrix", *flags, env=env)["pick"] == "v90.0.0"
    assert "TensorFlow 90.0.0" in tf_refit("configure", *flags, "--dry-run", env=env, code=0).stderr
    tf_refit("doctor", *flags, "--tensorflow", "90.0.0", env=env, code=0)
    assert answer("doctor", *flags, "--tensorflow", "2.14.1", env=env)["remedies"][0]["version"] == "90.0.0"
    assert answer("fleet", "--machines", tmp_path, env=env)["machines"][0]["wheel"] == "tensorflow==90.0.0"


@pytest.mark.parametrize(
    ("written", "tag"), [("2.14", "v2.14.0"), ("2.14.1+nv23.3", "v2.14.1"), ("2.14.0B1", "v2.14.0-beta1")]
)
def test_a_tag_is_read_alike_with_a_source_and_without(tmp_path, written, tag):
    tree = write_tree(tmp_path / "tree", source_files(tag[1:7]))
    snapshot = save(linux(), tmp_path)
    for source in ([], ["--source", tree]):
        said = tf_refit("configure", "--snapshot", snapshot, "--tag", written, *source, "--dry-run", code=0)
        assert f"TensorFlow {Version(tag)} with" in said.stderr
    assert answer("fetch", "--tag", written, "--source", tree, code=0)["version"] == tag[1:7]
    assert answer("fleet", "--machines", tmp_path, "--tag", written)["tag"] == tag


@pytest.mark.parametrize(
    ("span", "holds"), [("<=12.4", True), (">12.4", False), ("==12.4", True), ("!=12", False), ("12", True)]
)
def test_a_range_means_the_same_in_a_patch_and_in_the_tables(tmp_path, span, holds):
    (tmp_path / "mine.patch").write_text(f"CUDA: {span}\n{DIFF}")
    assert within(Version("12.4.1"), read_patch(tmp_path / "mine.patch").ranges.cuda) is holds
    assert within(Version("12.4.1"), span) is holds


def two_cudas():
    machine = linux(python="3.10.12", compilers=["gcc 9.4.0"])
    add_cudnn(machine, "8.1.1", add_cuda(machine, "11.2"))
    return machine


def test_matrix_judges_a_release_with_the_toolchain_that_configure_takes(tmp_path):
    flags = ["--snapshot", save(two_cudas(), tmp_path)]
    assert "tested upstream" in tf_refit("configure", *flags, "--tag", "2.10.1", "--dry-run", code=0).stderr
    (row,) = (line for line in tf_refit("matrix", *flags).stdout.splitlines() if line.startswith("v2.10.1"))
    assert "tested upstream" in row and "CUDA 11.2" in row


def test_a_source_without_a_tag_gets_the_toolchain_that_its_tag_would(tmp_path):
    tree = write_tree(tmp_path / "tree", source_files("2.10.1"))
    flags = ["--snapshot", save(two_cudas(), tmp_path), "--source", tree, "--dry-run"]
    assert 'TF_CUDA_VERSION="11.2"' in tf_refit("configure", *flags, code=0).stdout


def test_the_command_that_fleet_prints_carries_the_settings_that_it_planned_with(tmp_path):
    for folder in ("lab", "patches", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "patches" / "mine.patch").write_text(DIFF)
    settings = 'xla = false\npatch_dir = "patches"\nbazel_options = ["--copt=-O1"]\nwithout = "nccl"\n'
    (tmp_path / "tf-refit.toml").write_text(settings)
    snapshot = save(linux(), tmp_path / "lab")
    (wheel,) = answer("fleet", "--machines", "lab", "--tag", "2.14.1", cwd=tmp_path)["wheels"]
    flags = ["--snapshot", snapshot, "--dry-run"]
    printed = tf_refit(*wheel["command"][1:-2], *flags, cwd=tmp_path / "elsewhere", code=0)
    assert printed.stdout == tf_refit("configure", "--tag", "2.14.1", *flags, cwd=tmp_path, code=0).stdout
    assert "needs patches: mine" in printed.stderr and wheel["variant"].endswith(".noxla.o1")
