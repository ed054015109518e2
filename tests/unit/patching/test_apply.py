import difflib
import errno
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tfrefit.core.errors import RefitError
from tfrefit.patching import apply
from tfrefit.patching.apply import apply_patches
from tfrefit.patching.patchfile import read_patch

ORIGINAL = "one\ntwo\nthree\nfour\nfive\n"
CHANGED = ORIGINAL.replace("three", "3")


def diff(file, before, after, context=1):
    names = (
        f"a/{file}" if before is not None else "/dev/null",
        f"b/{file}" if after is not None else "/dev/null",
    )
    lines = difflib.unified_diff(
        (before or "").splitlines(True), (after or "").splitlines(True), *names, n=context
    )
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def contents(tree):
    return {str(p.relative_to(tree)): p.is_file() and p.read_bytes() for p in tree.rglob("*")}


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree").mkdir()
    for name in ("a.h", "b.h"):
        (tmp_path / "tree" / name).write_text(ORIGINAL)
    return tmp_path / "tree"


@pytest.fixture
def patch(tmp_path):
    def make(name, text):
        (tmp_path / f"{name}.patch").write_bytes(text.encode())
        return read_patch(tmp_path / f"{name}.patch").patch

    return make


def test_a_patch_that_does_not_apply_changes_nothing_and_names_itself_and_the_file(tree, patch):
    good = patch("good", diff("a.h", ORIGINAL, CHANGED) + diff("new/c.h", None, "c\n"))
    stale = patch("stale", diff("b.h", "six\nseven\n", "six\n7\n"))
    before = contents(tree)
    with pytest.raises(RefitError, match=r"patch stale does not apply to b\.h: the lines of hunk 1"):
        apply_patches(tree, [good, stale])
    assert contents(tree) == before


def test_a_full_disk_halfway_changes_nothing(tree, patch, monkeypatch):
    text = diff("a.h", ORIGINAL, CHANGED) + diff("new/deep/c.h", None, "c\n") + diff("b.h", ORIGINAL, CHANGED)
    atomic_file, before = apply.atomic_file, contents(tree)

    def full_at_the_last(file):
        if file.name == "b.h":
            raise OSError(errno.ENOSPC, "No space left on device")
        return atomic_file(file)

    monkeypatch.setattr(apply, "atomic_file", full_at_the_last)
    with pytest.raises(OSError, match="No space"):
        apply_patches(tree, [patch("three", text)])
    assert contents(tree) == before


def test_a_hard_linked_original_is_untouched_and_the_mode_is_kept(tree, patch, tmp_path):
    (tree / "a.h").chmod(0o755)
    os.link(tree / "a.h", tmp_path / "cached")
    apply_patches(tree, [patch("p", diff("a.h", ORIGINAL, CHANGED))])
    assert (tree / "a.h").read_text() == CHANGED
    assert (tmp_path / "cached").read_text() == ORIGINAL
    assert (tree / "a.h").stat().st_mode & 0o777 == 0o755


def test_a_series_that_edits_its_own_lines_can_be_repeated_or_continued(tree, patch):
    last = CHANGED.replace("3", "III")
    series = [
        patch("first", diff("a.h", ORIGINAL, CHANGED) + diff("c.h", None, "c\n")),
        patch("second", diff("a.h", CHANGED, last) + diff("b.h", ORIGINAL, None) + diff("c.h", "c\n", "C\n")),
    ]
    apply_patches(tree, series[:1])
    for _ in range(2):
        apply_patches(tree, series)
        assert contents(tree) == {"a.h": last.encode(), "c.h": b"C\n"}


@pytest.mark.parametrize("patch_ending", ["\n", "\r\n"])
@pytest.mark.parametrize("file_ending", ["\n", "\r\n"])
def test_the_file_keeps_its_line_ends_and_its_other_bytes(tree, patch, patch_ending, file_ending):
    def saved(text):
        return b"// \xa9 latin-1" + f"\n{text}".replace("\n", file_ending).encode()

    (tree / "a.h").write_bytes(saved(ORIGINAL))
    apply_patches(tree, [patch("p", diff("a.h", ORIGINAL, CHANGED).replace("\n", patch_ending))])
    assert (tree / "a.h").read_bytes() == saved(CHANGED)


@pytest.mark.parametrize(
    ("before", "after"),
    [("a\nb", "a\nb\nc\n"), ("a\nb\n", "a\nc"), ("a\nb", "a\nb\n"), ("a\nb\n", "a\nb"), ("", "a\n"),
     ("a\nb\n", "a\n"), ("a\n", "a\nb\n"), ("a\n", "b\na\n"), ("b\na\n", "a\n")],
)  # fmt: skip
def test_changes_at_the_ends_of_a_file(tree, patch, before, after):
    (tree / "a.h").write_text(before)
    for _ in range(2):
        apply_patches(tree, [patch("p", diff("a.h", before, after))])
        assert (tree / "a.h").read_text() == after


def test_space_at_the_ends_of_lines_does_not_matter(tree, patch):
    (tree / "a.h").write_text(ORIGINAL.replace("two", "two "))
    apply_patches(tree, [patch("p", diff("a.h", ORIGINAL, CHANGED).replace("three", "three\t"))])
    assert (tree / "a.h").read_text() == CHANGED.replace("two", "two ")


def test_of_two_places_that_fit_the_stated_one_is_patched_once(tree, patch):
    before, after = "x\nold\ny\n" * 2, "x\nold\ny\nx\nnew\ny\n"
    (tree / "a.h").write_text(before)
    for _ in range(2):
        apply_patches(tree, [patch("p", diff("a.h", before, after))])
        assert (tree / "a.h").read_text() == after


def test_a_link_out_of_the_tree_is_not_followed(tree, patch, tmp_path):
    (tmp_path / "outside.h").write_text(ORIGINAL)
    (tree / "link").symlink_to(tmp_path)
    with pytest.raises(RefitError, match="not a file inside the source tree"):
        apply_patches(tree, [patch("p", diff("link/outside.h", ORIGINAL, CHANGED))])
    assert (tmp_path / "outside.h").read_text() == ORIGINAL


def test_a_patch_edited_since_it_was_chosen_is_refused(tree, patch):
    chosen = patch("p", diff("a.h", ORIGINAL, CHANGED))
    patch("p", diff("b.h", ORIGINAL, CHANGED))
    with pytest.raises(RefitError, match="has changed since it was chosen"):
        apply_patches(tree, [chosen])


texts = st.lists(st.sampled_from(["a\n", "b\n", "}\n", "\n", "-- x\n", "++ y\n"]), min_size=1, max_size=25)


@given(before=texts, after=texts, context=st.integers(1, 3))
def test_any_diff_of_repetitive_text_gives_its_target(before, after, context):
    before, after = "".join(before), "".join(after)
    assume(before != after)
    with tempfile.TemporaryDirectory() as directory:
        file, saved = Path(directory, "f"), Path(directory, "p.patch")
        file.write_text(before)
        saved.write_text(diff("f", before, after, context))
        apply_patches(Path(directory), [read_patch(saved).patch])
        assert file.read_text() == after


@given(kept=st.lists(st.sampled_from("kkkdic"), min_size=1, max_size=30), shift=st.integers(0, 5))
def test_a_diff_of_distinct_lines_survives_a_shift_and_a_repeat(kept, shift):
    old = {"k": "{0}\n", "d": "{0}\n", "i": "{0}\n", "c": "{0}\n"}
    new = {"k": "{0}\n", "d": "", "i": "{0}\n+{0}\n", "c": "~{0}\n"}
    before, after = ("top\n" + "".join(form[k].format(n) for n, k in enumerate(kept)) for form in (old, new))
    assume(before != after)
    with tempfile.TemporaryDirectory() as directory:
        file, saved = Path(directory, "f"), Path(directory, "p.patch")
        file.write_text("moved\n" * shift + before)
        saved.write_text(diff("f", before, after))
        for _ in range(2):
            apply_patches(Path(directory), [read_patch(saved).patch])
            assert file.read_text() == "moved\n" * shift + after
