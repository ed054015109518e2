import hashlib
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrefit.core.errors import RefitError
from tfrefit.core.files import (
    MIB,
    atomic_directory,
    atomic_file,
    discard,
    human_size,
    locked,
    read_text,
    remove_tree,
    sha256_of,
    write_file,
)
from tfrefit.core.home import OWNER_MARK, Area

PRELUDE = (
    "import os, sys; from pathlib import Path; from tfrefit.core.files import *\nt = Path(sys.argv[1])\n"
)


def another_process(code, target):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", PRELUDE + code, target], text=True, **pipes)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_file(tmp_path / "f", "old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "f") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_a_write_replaces_a_hard_link_and_leaves_equal_content_alone(tmp_path):
    write_file(tmp_path / "cache", "one")
    os.link(tmp_path / "cache", tmp_path / "copy")
    write_file(tmp_path / "copy", "one")
    assert (tmp_path / "copy").samefile(tmp_path / "cache")
    write_file(tmp_path / "copy", "two", executable=True)
    assert [(tmp_path / name).read_text() for name in ("cache", "copy")] == ["one", "two"]
    assert os.access(tmp_path / "copy", os.X_OK)


def test_a_killed_directory_never_counts_and_is_swept(tmp_path):
    target = tmp_path / "d[1]"
    write_file(target / "old", "")
    another_process("with atomic_directory(t) as d: (d / 'half').touch(); os._exit(9)", target).communicate()
    assert (os.listdir(target), len(os.listdir(tmp_path))) == (["old"], 2)
    with atomic_directory(target) as draft:
        (draft / "new").touch()
    assert (os.listdir(target), os.listdir(tmp_path)) == (["new"], ["d[1]"])


@pytest.mark.parametrize("remove", [remove_tree, discard])
def test_removal_takes_read_only_parts_and_follows_no_link(tmp_path, remove):
    write_file(tmp_path / "kept" / "f", "")
    write_file(tmp_path / "tree" / "sealed" / "f", "")
    for link in ("link", "tree/sealed/link"):
        (tmp_path / link).symlink_to(tmp_path / "kept")
    (tmp_path / "tree" / "sealed").chmod(0o500)
    for name in ("link", "tree", "absent"):
        remove(tmp_path / name)
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "kept")) == (["kept"], ["f"])


def test_a_lock_makes_others_wait_and_dies_with_its_holder(tmp_path):
    target = tmp_path / "t"
    with another_process("with locked(t): print(flush=True); input()", target) as holder:
        holder.stdout.readline()
        with another_process("with locked(t): t.touch()", target) as waiter:
            assert "Waiting for another" in waiter.stderr.readline()
            assert not target.exists()
            holder.kill()
    assert target.exists()


def test_only_areas_that_we_make_are_marked_as_ours(home):
    (Area.WORK.path / "thesis").mkdir(parents=True)
    Area.RESULTS.path.mkdir()
    with locked(Area.WORK.path / "key"):
        assert {area for area in Area if not (area.path / OWNER_MARK).exists()} == {Area.WORK, Area.RESULTS}
    assert sorted(os.listdir(home)) == sorted(area.value for area in Area)


def test_another_users_home_is_refused_before_anything_is_written(home, monkeypatch):
    Area.STATE.path.mkdir()
    (Area.STATE.path / OWNER_MARK).touch()
    monkeypatch.setattr(os, "access", lambda path, _: path != Area.STATE.path)
    with pytest.raises(PermissionError, match="state"):
        write_file(Area.DOWNLOADS.path / "f", "")
    assert os.listdir(home) == ["state"]


def test_a_lock_is_open_to_all_who_may_write_in_its_directory(tmp_path):
    tmp_path.chmod(0o770)
    with locked(tmp_path / "index.html"):
        assert (tmp_path / ".index.html.lock").stat().st_mode & 0o777 == 0o660


@given(
    st.lists(st.text("ab é=#中😀", max_size=8), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_text_survives_every_encoding_and_line_end(tmp_path_factory, lines, end, encoding):
    path = tmp_path_factory.mktemp("text") / "f"
    path.write_bytes(end.join(lines).encode(encoding))
    assert read_text(path, "list", limit=MIB) == "\n".join(lines)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["# 5 \u20ac\nout = 'C:/Users/Jos\xe9'", "# B\xfcro \u2013 Espa\xf1a\ngpu01"]
)
def test_short_text_without_a_bom(tmp_path, text, encoding):
    write_file(tmp_path / "f", text.encode(encoding))
    assert read_text(tmp_path / "f", "list", limit=MIB) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff"), max_size=40))
def test_utf_8_is_never_taken_for_anything_else(tmp_path_factory, text):
    write_file(path := tmp_path_factory.mktemp("text") / "f", text)
    assert read_text(path, "list", limit=MIB) == text


@pytest.mark.parametrize(
    "text",
    [
        *("PAR1-gpu01\n", "MZ-gpu01\n", "BM1\n", "GIF89a\n", "\x1b[1m+a\x1b[m\n", "a+AGE-~{b~}"),
        "#" * 257 + "ustar  \n",
    ],
)
def test_plain_text_that_looks_like_something_else(tmp_path, text):
    write_file(tmp_path / "f", text + "\x1a")
    assert read_text(tmp_path / "f", "list", limit=MIB) == text


@pytest.mark.parametrize("text", ["gpu01 # caf\xe9", "# \xf1\n", "cuda = '\xe9'", "\xe9"])
def test_windows_1252_with_few_letters(tmp_path, text):
    write_file(tmp_path / "f", text.encode("cp1252"))
    assert read_text(tmp_path / "f", "list", limit=MIB) == text


def test_one_accent_far_into_a_file(tmp_path):
    for encoding in ("utf-8", "cp1252"):
        write_file(tmp_path / "f", (text := "gpu01\n" * 100_000 + "# B\xfcro\n").encode(encoding))
        assert read_text(tmp_path / "f", "list", limit=MIB) == text


@pytest.mark.parametrize("data", ["gpu01".encode("utf-16")[:-1], b"a\x81\x8d"])
def test_cut_or_binary_text_is_refused(tmp_path, data):
    write_file(tmp_path / "f", data)
    with pytest.raises(RefitError, match="is not text"):
        read_text(tmp_path / "f", "list", limit=MIB)


@pytest.mark.parametrize("limit", [10, 64 * 1024 - 1, 64 * 1024, 64 * 1024 + 1, MIB])
def test_the_size_limit_is_exact(tmp_path, limit):
    write_file(tmp_path / "f", "x" * limit)
    assert len(read_text(tmp_path / "f", "list", limit=limit)) == limit
    with pytest.raises(RefitError, match="larger than the limit"):
        read_text(tmp_path / "f", "list", limit=limit - 1)


def test_a_directory_is_not_text(tmp_path):
    with pytest.raises(RefitError, match="Cannot read the list"):
        read_text(tmp_path, "list", limit=MIB)


def test_hashes_and_sizes(tmp_path):
    write_file(tmp_path / "f", data := b"ab" * MIB + b"c")
    assert sha256_of(tmp_path / "f") == hashlib.sha256(data).hexdigest()
    assert [human_size(size) for size in (0, 1536, 10 * MIB, 2**41)] == [
        "0 B",
        "1.5 KiB",
        "10 MiB",
        "2.0 TiB",
    ]
