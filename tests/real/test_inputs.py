"""What `configure` and `mirror` do with a user's own directories, on the miniature."""

import tarfile
import zipfile

import pytest

from support.cli import tf_refit
from support.downloads import write_tree
from support.miniature import DEPENDENCIES, configure_flags, make_tree, serving, toolchain_flags


def test_an_edited_source_leaves_no_second_copy(tmp_path, home):
    (tmp_path / "served").mkdir()
    tree = make_tree(tmp_path / "tree", tmp_path / "served", "http://127.0.0.1:1")
    for edit in ("# one", "# two"):
        (tree / "hook.sh").write_text(edit)
        tf_refit("configure", *configure_flags(tree), cwd=tmp_path, code=0)
    copies = [*home.glob("sources/*/hook.sh"), *home.glob("work/*/tensorflow/hook.sh")]
    assert [file.read_text() for file in copies] == ["# two", "# two"]


@pytest.mark.slow
def test_a_bundle_opens_after_deps_holds_no_git_folder_and_never_hides_another_source(tmp_path):
    bundle, files = (
        tmp_path / "b.zip",
        DEPENDENCIES["dependency"] | {".git/config": "url = https://token@host"},
    )
    replace = f"dependency={write_tree(tmp_path / 'mine', files)}"
    with serving(tmp_path / "served") as url:
        flags = configure_flags(make_tree(tmp_path / "tree", tmp_path / "served", url))
        tf_refit(
            "configure", *flags, "--replace", replace, "deps", "--fetch", "mirror", "--out", bundle, code=0
        )
    with zipfile.ZipFile(bundle) as archive, tarfile.open(fileobj=archive.open("replacements.tar")) as tar:
        assert sorted(name.rpartition("/")[2] for name in tar.getnames()) == ["BUILD", "factor.h", "mine"]
    fork = make_tree(tmp_path / "fork", tmp_path / "served", url)
    refused = tf_refit("configure", "--offline", bundle, "--source", fork, *toolchain_flags(), code=2)
    assert "holds a source of its own" in refused.stderr
