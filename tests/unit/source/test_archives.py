import gzip
import os
import stat
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.downloads import read_tree, tar_bytes
from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_directory
from tfrefit.source import limits
from tfrefit.source.archives import extract

FILES = {"a.txt": "one", "é d/b.txt": "two"}


def symlink(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def hardlink(target):
    return {"type": tarfile.LNKTYPE, "linkname": target}


def unpacked(directory, data, **options):
    (directory / "archive").write_bytes(data)
    with atomic_directory(directory / "out") as draft:
        extract(directory / "archive", draft, "archive", **options)
    return directory / "out"


def zip_bytes(directory, files):
    with zipfile.ZipFile(directory / "made.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return (directory / "made.zip").read_bytes()


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
@pytest.mark.parametrize("top", ["top/", "./top/", "", "./"])
def test_tar_forms(tmp_path, compression, top):
    assert read_tree(unpacked(tmp_path, tar_bytes(FILES, top, compression))) == FILES


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_zips_from_powershell_and_macos(tmp_path, separator):
    files = {f"top/{name}".replace("/", separator): text for name, text in FILES.items()}
    assert read_tree(unpacked(tmp_path, zip_bytes(tmp_path, files | {"__MACOSX/._top": ""}))) == FILES


def test_the_top_can_be_kept(tmp_path):
    assert read_tree(unpacked(tmp_path, tar_bytes({"a": "1"}), top="")) == {"top/a": "1"}


def test_modes_and_inner_links(tmp_path):
    odd = {"run": {"mode": 0o6555}, "d/l": symlink("../a.txt"), "h": hardlink("top/a.txt")}
    left_out = {"pipe": {"type": tarfile.FIFOTYPE}, "bazel-out": symlink("/elsewhere")}
    out = unpacked(tmp_path, tar_bytes(FILES | odd | left_out))
    assert read_tree(out) == FILES | {"run": "", "d/l": "one", "h": "one"}
    assert os.readlink(out / "d/l") == "../a.txt"
    assert (out / "run").stat().st_mode & 0o7700 == 0o700
    assert not any(os.path.lexists(out / name) for name in left_out)


@pytest.mark.parametrize(
    "files",
    [
        {"../escaped": "x"},
        {"top/../../escaped": "x"},
        {"top\\..\\..\\escaped": "x"},
        {"C:/escaped": "x"},
        {"top/l": symlink("..")},
        {"top/l": symlink("../top/a")},
        {"top/l": symlink("../.."), "top/l/escaped": "x"},
        {"top/d/up": symlink(".."), "top/l": symlink("d/up/..")},
        {"top/h": hardlink("../../archive")},
    ],
    ids=str,
)
def test_nothing_escapes(tmp_path, files):
    (inner := tmp_path / "a/b").mkdir(parents=True)
    with pytest.raises(RefitError, match="outside"):
        unpacked(inner, tar_bytes(files, top=""))
    assert {path.name for path in tmp_path.rglob("*")} <= {"a", "b", "archive"}


def test_absolute_names_and_links(tmp_path):
    link = zipfile.ZipInfo("l")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for data in (tar_bytes({"escaped": "x"}, top=f"{tmp_path}/"), zip_bytes(tmp_path, {link: str(tmp_path)})):
        with pytest.raises(RefitError, match="outside"):
            unpacked(tmp_path, data)
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    "files", [{"a": "1", "a/b": "2"}, {"l": symlink("d"), "l/x": "1"}, {"h": hardlink("top/none")}], ids=str
)
def test_members_that_contradict_each_other(tmp_path, files):
    with pytest.raises(RefitError, match=r"cannot be unpacked|another member"):
        unpacked(tmp_path, tar_bytes(files))


def test_a_cut_or_garbled_tar_is_not_taken_for_a_shorter_one(tmp_path):
    whole = tar_bytes({"a": "1", "b": "2"}, compression="")
    out = unpacked(tmp_path, whole)
    blanked, garbled = (whole[:1024] + filler * 512 + whole[1536:] for filler in (b"\0", b"x"))
    for data in (whole[:1024], whole[:1100], blanked, garbled, gzip.compress(whole)[:-4], b"", b"text"):
        with pytest.raises(RefitError, match="damaged"):
            unpacked(tmp_path, data)
    assert read_tree(out) == {"a": "1", "b": "2"}


@given(st.sampled_from(["gz", "xz", "bz2"]), st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(tmp_path_factory, compression, place, change):
    data = bytearray(tar_bytes(FILES, compression=compression))
    data[place % len(data)] ^= change
    with suppress(RefitError):
        assert read_tree(unpacked(tmp_path_factory.mktemp("changed"), data)) == FILES


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"d/" * 70 + "f": ""}, "64 nested"),
        ({"n" * 2000: ""}, "1024 characters"),
        ({str(number): "" for number in range(101)}, "100 members"),
        ({"big": "x" * 300_000}, "of files"),
    ],
    ids=["depth", "name", "members", "size"],
)
def test_limits(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(limits, "TREE_MEMBERS", 100)
    monkeypatch.setattr(limits, "TREE_BYTES", 200_000)
    for data in (tar_bytes(files), zip_bytes(tmp_path, files)):
        with pytest.raises(RefitError, match=message):
            unpacked(tmp_path, data)


def test_hard_links_count_towards_the_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TREE_BYTES", 200_000)
    links = {f"h{number}": hardlink("top/a") for number in range(5)}
    with pytest.raises(RefitError, match="of files"):
        unpacked(tmp_path, tar_bytes({"a": "x" * 90_000} | links))


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_huge_claimed_size_is_refused_without_reading_it(tmp_path, kind):
    entry = tarfile.TarInfo("huge")
    entry.type, entry.size = kind, 7 << 30
    data = gzip.compress(entry.tobuf()) + gzip.compress(bytes(1 << 20)) * 100
    tracemalloc.start()
    try:
        with pytest.raises(RefitError, match="limit"):
            unpacked(tmp_path, data)
        assert tracemalloc.get_traced_memory()[1] < 2 * limits.INDEX_BYTES
    finally:
        tracemalloc.stop()
