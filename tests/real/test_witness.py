"""Reads the log of repository rules that a real Bazel writes."""

import base64
import io
import os
import subprocess

import pytest
from packaging.version import Version

from sandbox import parts
from support.downloads import sha256, tar_bytes, write_tree
from tfrefit.dependencies.witness import read_downloads
from tfrefit.source.bazel_install import examine, startable

ARCHIVE = tar_bytes({"a.h": ""}, top="a-1/")
RULE = """
def _fetch(context):
    context.execute(["true"])
    context.download_and_extract(url = ["{archive}"], stripPrefix = "a-1", {archive_hash})
    context.download(url = ["{gone}", "{gone}.2"], output = "file", {file_hash})

fetch = repository_rule(implementation = _fetch)
"""


def pinned(content, attribute):
    integrity = "sha256-" + base64.b64encode(bytes.fromhex(sha256(content))).decode()
    return f'{attribute} = "{sha256(content) if attribute == "sha256" else integrity}"'


@pytest.mark.parametrize(
    ("version", "attribute"),
    [
        (parts.OLD_BAZEL, "sha256"),
        pytest.param("6.5.0", "integrity", marks=pytest.mark.slow),
        ("7.7.1", "integrity"),
    ],
)
def test_downloads_that_passed_and_that_failed_are_both_read(tmp_path, server, version, attribute):
    archive, gone = server.offer("/a.tar.gz", ARCHIVE), f"{server.url}/gone"
    hashes = {"archive_hash": pinned(ARCHIVE, attribute), "file_hash": pinned(b"lost", attribute)}
    files = {
        "WORKSPACE": 'load("//:rule.bzl", "fetch")\nfetch(name = "some-name_1")',
        "rule.bzl": RULE.format(archive=archive, gone=gone, **hashes),
        "BUILD": "",
        ".bazelrc": "common --noenable_bzlmod" if version == "7.7.1" else "",
    }
    bazel = startable(examine(parts.bazel(version), Version(version)))
    start = [bazel.path, *bazel.startup_options, "--batch", f"--output_user_root={tmp_path / 'output'}"]
    query = ["query", f"--experimental_workspace_rules_log_file={tmp_path / 'log'}", "@some-name_1//:all"]
    subprocess.run(
        [*start, *query], cwd=write_tree(tmp_path / "tree", files), env=os.environ | bazel.env, check=False
    )
    log = (tmp_path / "log").read_bytes()
    pins = list(read_downloads(io.BytesIO(log)))
    assert [(pin.name, pin.addresses, pin.sha256, pin.strip_prefix) for pin in pins] == [
        ("some-name_1", (archive,), sha256(ARCHIVE), "a-1"),
        ("some-name_1", (gone, f"{gone}.2"), sha256(b"lost"), ""),
    ]
    assert list(read_downloads(io.BytesIO(log[: log.rindex(b"gone")]))) == pins[:1]
