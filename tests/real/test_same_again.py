"""A bundle and a manifest give the same wheel again, in a new home with no network."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.cli import TF_REFIT, tf_refit
from support.downloads import commit_all, write_tree
from support.miniature import configure_flags, make_tree, serving
from support.rehearsal import rehearsal_flags
from tfrefit.core.files import remove_tree

CURES = """
[triple]
edits = [{ file = "hook.sh", find = "uncured", replace = "cured" }]
"""


def with_no_network(home, *arguments, code=0):
    variables = os.environ | {"TFREFIT_HOME": str(home), "UV_NO_CACHE": "1", "PIP_NO_CACHE_DIR": "1"}
    command = ["unshare", "--map-root-user", "--net", TF_REFIT, *arguments]
    finished = subprocess.run(command, env=variables, cwd=home.parent, capture_output=True, text=True)
    assert finished.returncode == code, finished.stdout + finished.stderr
    return finished


def wheel_of(finished):
    return Path(next(line for line in finished.stdout.splitlines() if line.endswith(".whl")))


def tree_with_a_clone(inputs, url, version):
    tree = make_tree(inputs / "tree", inputs / "served", url, version, hook="# uncured")
    clone = write_tree(inputs / "clone", {"WORKSPACE": "", "BUILD": 'exports_files(["word"])', "word": ""})
    with (tree / "WORKSPACE").open("a") as workspace:
        workspace.write('load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")\n')
        workspace.write(
            f'git_repository(name = "cloned", remote = "{clone}", commit = "{commit_all(clone)}")\n'
        )
    build = tree / "tensorflow" / "BUILD"
    build.write_text(build.read_text().replace("srcs = [", 'srcs = ["@cloned//:word", ', 1))
    return tree


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.15.5", "2.14.1"])
def test_the_miniature_with_all_that_a_user_can_add(tmp_path, version):
    (inputs := tmp_path / "inputs").mkdir()
    bundle = tmp_path / "bundle.zip"
    with serving(inputs / "served") as url:
        flags = configure_flags(tree_with_a_clone(inputs, url, version), version)
        flags += ["--force", "--patch-dir", write_tree(inputs / "cures", {"cures.toml": CURES})]
        flags += ["--replace", f"dependency={inputs / 'served' / 'dependency.zip'}", "--cpu-flags", "none"]
        flags += ["--bazel-option=--copt=-O1", "--build-package", "patchelf", "--build-package", "numpy<1.25"]
        (inputs / ".bazelrc.user").write_text("build --define=lab=ours\n")
        tf_refit("configure", *flags, "--out", tmp_path / "first", cwd=inputs, code=0)
        first = wheel_of(tf_refit("mirror", "--out", bundle, "build", "--skip-preflight", code=0))
    remove_tree(inputs)

    again = ["configure", "--offline", bundle, "--from-manifest", first, "build", "--skip-preflight"]
    finished = with_no_network(tmp_path / "home", *again)
    assert "Nothing differs" in finished.stderr and "the same bytes" in finished.stderr
    assert wheel_of(finished).read_bytes() == first.read_bytes()
    assert "numpy==1.24.4" in json.loads(Path(f"{first}.manifest.json").read_text())["installed_packages"]
    bundle.unlink()


@pytest.mark.slow
def test_a_rehearsal(tmp_path):
    bundle, flags = tmp_path / "bundle.zip", [*rehearsal_flags(), "--bazel-option=--copt=-O1"]
    first = wheel_of(tf_refit("configure", *flags, "build", "mirror", "--out", bundle, code=0))
    (manifest := tmp_path / "manifest.json").write_bytes(Path(f"{first}.manifest.json").read_bytes())

    again = ["configure", "--offline", bundle, "--from-manifest", manifest, "build", "test"]
    finished = with_no_network(tmp_path / "home", *again)
    assert wheel_of(finished).read_bytes() == first.read_bytes()
    assert "Nothing differs" in finished.stderr and "passed, but has not run on a GPU" in finished.stdout
    bundle.unlink()


def test_a_wheel_alone_is_enough_and_is_kept_when_the_new_one_differs(tmp_path):
    out = tmp_path / "out"
    with serving(tmp_path / "served") as url:
        flags = configure_flags(make_tree(tmp_path / "tree", tmp_path / "served", url))
        first = wheel_of(tf_refit("configure", *flags, "--out", out, "build", "--skip-preflight", code=0))
        content, again = first.read_bytes(), ["configure", "--from-manifest", first, "--out", out]
        assert "Nothing differs" in tf_refit(*again, env={"TFREFIT_HOME": tmp_path / "home"}, code=0).stderr
        said = tf_refit(*again, "--bazel-option=--define=a=b", "build", "--skip-preflight", code=0).stderr
    assert "- Bazel options: now also --define=a=b\n" in said and "other bytes" in said
    [new] = out.glob("*/*.whl")
    assert first.read_bytes() == content != new.read_bytes()
