"""The real TensorFlow archive through the fetcher, and conda-forge's real Bazel."""

import os
import subprocess

import pytest
from packaging.version import Version

from sandbox import parts
from support.downloads import file_server
from tfrefit.core.files import remove_tree
from tfrefit.dependencies.pins import read_pins
from tfrefit.dependencies.store import Store
from tfrefit.releases import BazelNeed
from tfrefit.source.bazel import obtain_bazel
from tfrefit.source.directories import tree_sha256
from tfrefit.source.fetch import fetch


def test_the_real_archive_survives_a_bad_connection_and_unpacks_as_tar_does():
    faults = ({"status": 500}, {"drop_after": 20_000_000}, {"status": 429})
    with file_server() as server:
        server.offer("/tensorflow-2.14.1.tar.xz", parts.source_archive().read_bytes(), *faults)
        tree = fetch(parts.TAG, None, mirror=server.url + "/tensorflow-{version}.tar.xz")
    assert (tree.version, tree.sha256) == (Version("2.14.1"), parts.SOURCE_SHA256)
    assert tree_sha256(tree.path) == tree_sha256(parts.source_tree())

    pinned = {pin.name: pin for pin in read_pins(Store(tree.path, tree.path / "no cache", {}))}
    assert pinned["bazel_skylib"].addresses[-1].endswith("/1.3.0/bazel-skylib-1.3.0.tar.gz")
    assert pinned["rules_python"].strip_prefix == "rules_python-0.23.1"
    assert len(pinned["llvm-raw"].sha256) == 64
    remove_tree(tree.path)  # pytest keeps its last three runs' files.


@pytest.mark.parametrize(
    "version", ["6.5.0", *(pytest.param(v, marks=pytest.mark.slow) for v in ("4.2.2", "7.7.1"))]
)
def test_condas_bazel_runs_an_action_under_any_output_root(tmp_path, version):
    bazel = obtain_bazel(BazelNeed(Version(version), f"=={version}"), str(parts.bazel(version)))
    (workspace := tmp_path / "workspace").mkdir()
    # A repository rule needs nothing downloaded, and runs its command through Bazel's process-wrapper.
    (workspace / "rule.bzl").write_text("""
def _impl(ctx):
    ctx.file("BUILD", "filegroup(name = '%s')" % ctx.execute(["echo", "started"]).stdout.strip())
made = repository_rule(_impl)
""")
    (workspace / "WORKSPACE").write_text('load("//:rule.bzl", "made")\nmade(name = "made")\n')
    (workspace / "BUILD").touch()
    startup = [*bazel.startup_options, f"--output_user_root={tmp_path / 'output'}", "--batch"]
    offline = ["--experimental_repository_disable_download"]
    if bazel.version.major >= 7:
        offline.append("--noenable_bzlmod")  # Or it asks Bazel's registry, whatever the other flag says.
    finished = subprocess.run(
        [bazel.path, *startup, "query", *offline, "@made//:all"],
        cwd=workspace,
        env=os.environ | bazel.env,
        capture_output=True,
        text=True,
    )
    assert finished.stdout == "@made//:started\n", finished.stderr
