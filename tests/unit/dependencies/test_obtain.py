import os
import subprocess

import pytest

from support.downloads import commit_all, read_tree, sha256, tar_bytes, write_tree
from tfrefit.core.errors import RefitError
from tfrefit.core.files import write_file
from tfrefit.dependencies.git_mirrors import check_mirror, holders, origin_of
from tfrefit.dependencies.model import Pin, Preparation, Supply
from tfrefit.dependencies.obtain import Supplier, with_mirrors
from tfrefit.dependencies.overrides import prepared
from tfrefit.dependencies.store import Store, replacement_at

ARCHIVE = tar_bytes({"a.h": "old\n"}, top="a-1/")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "tree", tmp_path / "cache", {})


def pin_of(content, *addresses, top="a-1", **more):
    return Pin("a", "archive", addresses, sha256(content), strip_prefix=top, **more)


def test_only_public_addresses_are_looked_up_in_the_mirrors():
    assert with_mirrors(["https://git.lab.example/a.tgz"]) == ["https://git.lab.example/a.tgz"]
    assert with_mirrors(["https://notgithub.com/a.tgz"]) == ["https://notgithub.com/a.tgz"]
    assert with_mirrors(["https://mirror.bazel.build/github.com/a/b.zip"]) == [
        "https://mirror.bazel.build/github.com/a/b.zip",
        "https://storage.googleapis.com/mirror.tensorflow.org/github.com/a/b.zip",
    ]


def test_other_bytes_never_count_and_the_next_address_is_tried(store, server):
    repacked, right = server.offer("/repacked", b"other"), server.offer("/right", ARCHIVE)
    supplier = Supplier(store, Supply(), online=True)
    assert "--replace a=PATH" in supplier.obtain(pin_of(ARCHIVE, repacked)).next_step
    assert store.listing() == []
    assert supplier.obtain(pin := pin_of(ARCHIVE, f"{server.url}/gone", repacked, right)) == right
    assert store.content(pin).read_bytes() == ARCHIVE


def test_a_damaged_cache_entry_is_dropped(store):
    write_file(store.slot(pin := pin_of(ARCHIVE, "x")), ARCHIVE[:-1])
    store.discard_if_damaged(pin)
    assert store.content(pin) is None


@pytest.mark.parametrize("mirror", ["{root}", "{root}/{{owner}}/{{repo}}"])
def test_a_zip_is_made_again_in_the_forges_time_zone(store, tmp_path, mirror):
    clone = write_tree(tmp_path / "git" / "lab" / "a", {"a.h": "old\n"})
    commit = commit_all(clone)
    command = ["git", "archive", "--format=zip", f"--prefix=a-{commit}/", commit]
    packed = subprocess.check_output(command, cwd=clone, env=os.environ | {"TZ": "PST8PDT,M3.2.0,M11.1.0"})
    pin = pin_of(packed, f"https://forge.example/lab/a/archive/{commit}.zip", top=f"a-{commit}")
    supplier = Supplier(store, Supply(git_mirrors=(mirror.format(root=tmp_path / "git"),)), online=False)
    assert supplier.obtain(pin).startswith("git, ") and store.content(pin).read_bytes() == packed
    assert "has other bytes" in supplier.obtain(pin_of(b"changed", *pin.addresses)).cause


@pytest.mark.parametrize("mirror", ["https://git.example/all", "https://git.example/{project}"])
def test_a_mirror_that_names_no_repository_is_refused(mirror):
    with pytest.raises(RefitError, match=r"placeholder|no {repo}"):
        check_mirror(mirror)


@pytest.mark.parametrize("mirror", ["https://git.example/{repo", "https://git.example/{owner}/repo}"])
def test_a_brace_without_its_partner_is_refused(mirror):
    with pytest.raises(RefitError, match="without its partner"):
        check_mirror(mirror)


@pytest.mark.parametrize(
    ("path", "top"),
    [
        ("archive/{commit}/any-name.tar.gz", "a-{commit}"),
        ("archive/{commit}0.tar.gz", "a-{commit}"),
        ("releases/download/v1.2/a-1.2.tar.gz", "a-1.2"),
        ("releases/download/v1.2/a.tar.gz", ""),
    ],
)
def test_each_form_of_a_forges_address_is_made_again(store, tmp_path, path, top):
    commit = commit_all(clone := write_tree(tmp_path / "git" / "a", {"a.h": "old\n"}))
    subprocess.run(["git", "tag", "v1.2"], cwd=clone, check=True)
    path, top = (each.format(commit=commit) for each in (path, top))
    tar = subprocess.check_output(["git", "archive", f"--prefix={top and top + '/'}", commit], cwd=clone)
    packed = subprocess.check_output(["gzip", "-n"], input=tar)
    pin = pin_of(packed, f"https://forge.example/lab/a/{path}", top=top)
    Supplier(store, Supply(git_mirrors=(str(clone.parent),)), online=False).obtain(pin)
    assert store.content(pin).read_bytes() == packed


def test_a_tag_that_no_hash_pins_is_taken_only_from_the_owners_clone(tmp_path):
    for owner in ("fork", "lab"):
        commit_all(clone := write_tree(tmp_path / owner / "a", {"a.h": owner}))
        subprocess.run(["git", "tag", "v1"], cwd=clone, check=True)

    def clones_for(owner):
        pin = Pin("a", "git", (f"https://forge.example/{owner}/a.git",), revision="v1")
        return holders(str(tmp_path), origin_of(pin))

    assert (clones_for("lab"), clones_for("stranger")) == ([str(tmp_path / "lab" / "a" / ".git")], [])


class TestReplacement:
    PIN = pin_of(
        b"lost", "x", preparation=Preparation(patches=("//:a.patch",), copied={"BUILD": "//:a.BUILD"})
    )

    @pytest.fixture
    def replaced_by(self, store):
        write_tree(store.tree, {"a.patch": "--- a.h\n+++ a.h\n@@ -1 +1 @@\n-old\n+new\n", "a.BUILD": "rules"})
        return lambda path: Store(store.tree, store.cache, {"a": replacement_at("a", path)})

    def test_a_copy_gets_the_trees_patch_and_build_file(self, replaced_by, tmp_path):
        mine = write_tree(tmp_path / "mine", {"a.h": "old\n"})
        files = read_tree(prepared(self.PIN, replaced_by(mine)))
        assert (files["a.h"], files["BUILD"], read_tree(mine)) == ("new\n", "rules", {"a.h": "old\n"})

    def test_a_patch_of_nothing_but_prose_is_passed_over(self, replaced_by, store, tmp_path):
        write_tree(store.tree, {"a.patch": "Do not delete it, even if empty.\n"})
        mine = write_tree(tmp_path / "mine", {"a.h": "old\n"})
        assert read_tree(prepared(self.PIN, replaced_by(mine)))["a.h"] == "old\n"

    def test_one_that_the_patch_does_not_fit_is_refused(self, replaced_by, tmp_path):
        with pytest.raises(RefitError, match=r"a.patch does not apply"):
            prepared(self.PIN, replaced_by(write_tree(tmp_path / "mine", {"a.h": "other\n"})))

    def test_one_that_changed_after_configure_is_refused(self, replaced_by, tmp_path):
        store = replaced_by(mine := write_tree(tmp_path / "mine", {"a.h": "old\n"}))
        write_tree(mine, {"b.h": ""})
        with pytest.raises(RefitError, match="has changed since"):
            prepared(self.PIN, store)
