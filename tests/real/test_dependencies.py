"""Every way to supply a dependency, and to overrule tf-refit, on the miniature tree under real Bazel."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from sandbox import parts
from support.cli import tf_refit
from support.downloads import commit_all, sha256, tar_bytes, write_tree
from support.miniature import configure_flags, make_tree, serving, toolchain_flags

WORDS = ("moved", "remade", "cloned", "beside", "patched", "cured")
WORD_BUILD = 'exports_files(["word.txt"])'
MOVED = tar_bytes({"word.txt": "moved\n"}, top="moved-1/")
CURED = tar_bytes({"word.txt": "broken\n"}, top="cured-1/")
TREES_PATCH = "--- word.txt\n+++ word.txt\n@@ -1 +1 @@\n-unpatched\n+patched\n"
CURES = """
[mend-the-word]
why = "It is broken."
dependency = "cured"
edits = [{ file = "word.txt", find = "broken", replace = "cured" }]
options = ["--action_env=FROM_CURE=cure"]
"""


def archive_rule(name, address, content, top, more=""):
    return (
        f'http_archive(name = "{name}", urls = ["{address}"], sha256 = "{sha256(content)}",'
        f' strip_prefix = "{top}", build_file = "@//:word.BUILD"{more})'
    )


def tree_with_pins(tmp_path, url, version, needed=WORDS):
    """Its build writes each dependency's word, and two variables, to `seen`."""
    files = " ".join(f"external/{word}/word.txt" for word in needed)
    hook = f"echo $(cat {files}) $FROM_CURE $FROM_USER > {tmp_path / 'seen'}"
    tree = make_tree(tmp_path / "tree", tmp_path / "served", url, version, hook)
    write_tree(tree, {"word.BUILD": WORD_BUILD, "word.patch": TREES_PATCH})
    (tmp_path / "served" / "cured.tar.gz").write_bytes(CURED)

    remade, cloned = (write_tree(tmp_path / "clones" / n, {"word.txt": f"{n}\n"}) for n in WORDS[1:3])
    commit = commit_all(remade)
    tar = subprocess.check_output(["git", "archive", f"--prefix=remade-{commit}/", commit], cwd=remade)
    as_on_the_forge = subprocess.check_output(["gzip", "-n"], input=tar)
    assert as_on_the_forge != gzip.compress(tar, mtime=0)

    rules = [
        'load("@bazel_tools//tools/build_defs/repo:git.bzl", "new_git_repository")',
        archive_rule("moved", f"{url}/moved-1.tar.gz", MOVED, "moved-1"),
        archive_rule(
            "remade", f"{url}/lab/remade/archive/{commit}.tar.gz", as_on_the_forge, f"remade-{commit}"
        ),
        archive_rule("patched", f"{url}/p.tar.gz", b"lost", "p-1", ', patches = ["@//:word.patch"]'),
        archive_rule("cured", f"{url}/cured.tar.gz", CURED, "cured-1"),
        archive_rule("by_ftp", f"{url.replace('http', 'ftp')}/f.tar.gz", b"out of reach", "f"),
        archive_rule("unneeded", f"{url}/unneeded.tar.gz", b"lost too", "u"),
        f'new_git_repository(name = "cloned", remote = "{url}/lab/cloned.git",'
        f' commit = "{commit_all(cloned)}", build_file = "@//:word.BUILD")',
        'new_local_repository(name = "beside", path = "../beside", build_file = "//:word.BUILD")',
    ]
    with (tree / "WORKSPACE").open("a") as workspace:
        workspace.write("\n".join(rules) + "\n")
    build = tree / "tensorflow" / "BUILD"
    labels = "".join(f'"@{word}//:word.txt", ' for word in needed)
    build.write_text(build.read_text().replace("srcs = [", f"srcs = [{labels}"))
    return tree


def listed(*flags):
    rows = json.loads(tf_refit("deps", "--json", *flags, code=0).stdout)["dependencies"]
    return {row["name"]: row for row in rows}


@pytest.mark.parametrize("version", [pytest.param("1.15.5", marks=pytest.mark.slow), "2.20.0"])
def test_from_dead_addresses_to_a_wheel(tmp_path, version):
    with serving(tmp_path / "served") as url:
        tree = tree_with_pins(tmp_path, url, version)
        packer = tree / "tensorflow" / "tools" / "pip_package" / "pack.py"
        packer.write_text(packer.read_text().replace(f'"{version}"', f'"{version}+vendor1"'))
        distdir = write_tree(tmp_path / "distdir", {"moved-1.tar.gz": "a login page"})
        flags = [*configure_flags(tree, version), "--cpu-flags", "none", "--distdir", distdir]
        flags += ["--patch-dir", write_tree(tmp_path / "cures", {"cures.toml": CURES})]
        flags += ["--build-package", "numpy>=1.23", "--build-package", "patchelf", "--force"]
        flags += ["--bazel-option=--action_env=FROM_USER=user", "--bazel-option=--copt=-O0"]
        assert (
            "Patch mend-the-word in cured: It is broken."
            in tf_refit("configure", *flags, "--verbose", code=0).stderr
        )
        assert (listed()["moved"]["sha256"], listed()["moved"]["needed"]) == (sha256(MOVED), None)

        said = tf_refit("build", "--skip-preflight", code=1).stderr
        assert "5 dependencies cannot be had" in said and "unneeded" not in said
        assert f"moved (sha256 {sha256(MOVED)})" in said and "has the right name and other bytes" in said
        assert all(f"--replace {name}=PATH" in said for name in WORDS[:5])

        (distdir / "another name").write_bytes(MOVED)
        (tmp_path / "p.tar.gz").write_bytes(tar_bytes({"word.txt": "unpatched\n"}, top="p-2/"))
        beside = write_tree(tmp_path / "my checkout", {"word.txt": "beside\n"})
        flags += ["--replace", f"beside={beside}", "--replace", f"patched={tmp_path / 'p.tar.gz'}"]
        assert "replace these dependencies: beside, patched." in tf_refit("configure", *flags, code=0).stderr
        rows = listed("--fetch", "--git-mirror", tmp_path / "clones")
    assert all(rows[word]["needed"] and rows[word]["here"] for word in WORDS)
    assert (rows["unneeded"]["needed"], rows["unneeded"]["state"]) == (False, "missing")

    wheel = Path(tf_refit("build", "--skip-preflight", code=0).stdout.splitlines()[-1])
    assert (tmp_path / "seen").read_text().split() == [*WORDS, "cure", "user"]
    assert [file.name for file in beside.iterdir()] == ["word.txt"]
    assert f"-{version}+vendor1.cu122.cudnn89.sm75.sse2.o0-" in wheel.name
    manifest = json.loads(Path(f"{wheel}.manifest.json").read_text())
    assert "mend-the-word" in manifest["cures"] and "build --copt=-O0" in manifest["flags"]
    assert manifest["replaced"].keys() == {"beside", "patched"}
    assert manifest["replaced"]["patched"] == sha256((tmp_path / "p.tar.gz").read_bytes())
    assert manifest["forced"] or version != "1.15.5"
    assert [each for each in manifest["build_packages"] if "numpy" in each] == ["numpy>=1.23"]
    cleaned = json.loads(tf_refit("clean", "--all", "--free", "wheels,state", "--json", code=0).stdout)
    assert [path for area in cleaned["areas"] for path in area["kept"]] == []


def test_when_bazels_download_fails_the_build_names_all_that_is_missing(tmp_path, home):
    with serving(tmp_path / "served") as url:
        flags = configure_flags(tree_with_pins(tmp_path, url, "2.14.1"))
        tf_refit("configure", *flags, "--bazel-option=--remote_header=x-api-key=hunter22", code=0)
        assert "5 dependencies cannot be had" in tf_refit("build", "--skip-preflight", code=1).stderr
    logs = [*home.glob("logs/*.log"), *home.glob("bazel/*/*.log*")]
    assert logs and not [log for log in logs if "hunter22" in log.read_text()]


@pytest.mark.parametrize(
    "name", ["cloned", *(pytest.param(each, marks=pytest.mark.slow) for each in ("beside", "by_ftp"))]
)
def test_it_makes_no_difference_which_kind_of_fetch_fails_first(tmp_path, name):
    with serving(tmp_path / "served") as url:
        tf_refit("configure", *configure_flags(tree_with_pins(tmp_path, url, "2.14.1", [name])), code=0)
        said = tf_refit("build", "--skip-preflight", code=1).stderr
    assert "One dependency cannot be had" in said and f"--replace {name}=PATH" in said


def test_the_real_trees_pins_are_listed_without_bazel(home):
    flags = ["--source", parts.source_tree(), "--bazel", parts.bazel(), *toolchain_flags()]
    tf_refit("configure", *flags, code=0)
    rows = listed()
    assert len(rows) > 80 and not list(home.glob("logs/*.log"))
    assert rows["bazel_skylib"]["needed"] and not rows["bazel_skylib"]["here"]
    assert all(len(rows[name]["sha256"]) == 64 for name in ("llvm-raw", "eigen_archive", "com_google_absl"))


HIDDEN_RULE = """
def _hidden(context):
    context.download_and_extract(url = "{url}/hidden.tar.gz", sha256 = "{sha256}", stripPrefix = "moved-1")
    context.file("BUILD", 'exports_files(["word.txt"])')

hidden = repository_rule(implementation = _hidden)
"""


def tree_with_hidden_download(tmp_path, url, version, pinned):
    """A rule's own code has the address, as with the hermetic Python and NVSHMEM."""
    tree = make_tree(tmp_path / "tree", tmp_path / "served", url, version)
    write_tree(tree, {"hidden.bzl": HIDDEN_RULE.format(url=url, sha256=pinned)})
    with (tree / "WORKSPACE").open("a") as workspace:
        workspace.write('load("//:hidden.bzl", "hidden")\nhidden(name = "hidden")\n')
    build = tree / "tensorflow" / "BUILD"
    build.write_text(build.read_text().replace("srcs = [", 'srcs = ["@hidden//:word.txt", ', 1))
    return tree


@pytest.mark.parametrize("version", ["2.14.1", pytest.param("2.20.0", marks=pytest.mark.slow)])
def test_a_download_that_only_bazel_sees_is_listed_and_served_from_a_distdir(tmp_path, version):
    with serving(tmp_path / "served") as url:
        tree = tree_with_hidden_download(tmp_path, url, version, sha256(MOVED))
        tf_refit("configure", *configure_flags(tree, version), "--distdir", tmp_path / "served", code=0)
        assert f"hidden (sha256 {sha256(MOVED)})" in tf_refit("deps", "--fetch", code=1).stderr
        (tmp_path / "distdir").mkdir()
        (tmp_path / "distdir" / "another name").write_bytes(MOVED)
        row = listed("--fetch", "--distdir", tmp_path / "distdir")["hidden"]
    assert (row["addresses"], row["state"], row["needed"]) == ([f"{url}/hidden.tar.gz"], "here", True)


def test_fetch_fails_when_bazel_stops_at_a_download_with_no_hash(tmp_path):
    with serving(tmp_path / "served") as url:
        tf_refit(
            "configure", *configure_flags(tree_with_hidden_download(tmp_path, url, "2.14.1", "")), code=0
        )
        said = tf_refit("deps", "--fetch", "--distdir", tmp_path / "served", code=1).stderr
    assert "Bazel stopped before it had named all" in said and said.count("Asking Bazel") == 1
