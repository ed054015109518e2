import io
import random
import struct
import zipfile
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.wheels import elf, fat_binary, pe
from tfrefit.core.files import MIB
from tfrefit.core.versions import Capability
from tfrefit.wheel import archive, fatbin
from tfrefit.wheel.archive import MemberReader
from tfrefit.wheel.fatbin import check_sections, find_gpu_code
from tfrefit.wheel.linkage import read_linkage
from tfrefit.wheel.package import Malformed

ARCHITECTURES = st.lists(st.sampled_from([30, 35, 61, 86, 90, 100, 120]), max_size=4)
FILE_NAMES = st.lists(st.from_regex(r"[a-z][a-z0-9_]{2,12}\.dll", fullmatch=True), max_size=6, unique=True)
CODE = fat_binary([61, 86], [86])
SAMPLES = {
    "elf": elf(["libcudart.so.12"], fatbin=CODE * 2, versions=["GLIBC_2.17"], run_path="$ORIGIN"),
    "pe": pe(["cudnn64_7.dll", "nvcuda.dll"], fatbin=CODE * 2, delayed=["cublas64_11.dll"]),
}


def read(data):
    stream = io.BytesIO(data)
    code, linkage = find_gpu_code(stream), read_linkage(stream)
    check_sections(stream, code, linkage.gpu_sections)
    return code, linkage


def counted(architectures):
    return Counter(Capability(*divmod(number, 10)) for number in architectures)


@given(st.lists(st.tuples(st.binary(max_size=40), ARCHITECTURES.filter(bool), ARCHITECTURES), max_size=5))
def test_every_image_is_found_whatever_lies_between(parts):
    code = find_gpu_code(io.BytesIO(b"".join(junk + fat_binary(sass, ptx) for junk, sass, ptx in parts)))
    assert code.sass == counted(number for _, sass, _ in parts for number in sass)
    assert code.ptx == counted(number for _, _, ptx in parts for number in ptx)


@pytest.mark.parametrize("before_edge", range(-1, 18))
def test_a_fat_binary_across_the_edge_of_a_read_counts_once(before_edge):
    assert find_gpu_code(io.BytesIO(bytes(MIB - before_edge) + CODE)).sass == counted([61, 86])


def test_payloads_and_the_runtimes_own_constant_are_not_taken_for_fat_binaries():
    constant = b"\x48\xb8" + CODE[:8] + b"\x48\x39\x07" * 30
    nested = fat_binary([70], payload=bytes(2 * MIB) + CODE)
    assert find_gpu_code(io.BytesIO(constant + nested + CODE[:8])).sass == counted([70])


def test_too_many_images_are_refused(monkeypatch):
    monkeypatch.setattr(fatbin, "IMAGE_LIMIT", 10)
    with pytest.raises(Malformed, match="limit of 10 GPU images"):
        find_gpu_code(io.BytesIO(fat_binary([61] * 11)))


@pytest.mark.parametrize("build", [elf, pe])
@pytest.mark.parametrize(
    ("offset", "value"),
    [(0, 7), (8, 1 << 30), (8, 100), (16, 0), (20, 0), (24, 1 << 30), (88, 0)],
    ids=["magic", "long", "short", "kind", "header size", "payload size", "second image"],
)
def test_a_malformed_fat_binary_is_an_error(build, offset, value):
    broken = CODE[:offset] + struct.pack("<I", value) + CODE[offset + 4 :]
    with pytest.raises(Malformed, match="fat binary at 0x"):
        read(build(fatbin=CODE + broken + CODE))


@given(FILE_NAMES)
def test_imports_keep_their_order(names):
    assert read(elf(names))[1].imports == read(pe(names))[1].imports == tuple(names)


def test_an_elf_file_gives_its_machine_versions_and_run_path():
    _, linkage = read(elf(versions=["GLIBC_2.17"], run_path="/a:" * 30_000 + "$ORIGIN/b", machine=183))
    assert (linkage.os, linkage.arch, linkage.symbol_versions) == ("linux", "aarch64", ("GLIBC_2.17",))
    assert linkage.run_paths == ("/a", "$ORIGIN/b")


def test_a_pe_file_gives_its_delayed_imports_apart():
    _, linkage = read(SAMPLES["pe"])
    assert (linkage.os, linkage.arch, linkage.delayed) == ("windows", "x86_64", ("cublas64_11.dll",))


def test_an_import_table_outside_the_file_is_an_error():
    broken = SAMPLES["pe"].replace(struct.pack("<II", 0x1000, 60), struct.pack("<II", 0x900000, 60))
    with pytest.raises(Malformed, match="import table"):
        read(broken)


@pytest.mark.parametrize("kind", SAMPLES)
def test_every_truncation_is_an_error(kind):
    whole = SAMPLES[kind]
    for size in [*range(0, 700, 7), *range(700, len(whole), 131), len(whole) - 1]:
        with pytest.raises(Malformed):
            read(whole[:size])


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=300)
@given(data=st.data())
def test_damage_never_raises_anything_else(kind, data):
    damaged = bytearray(SAMPLES[kind])
    places = [index for index in range(len(damaged)) if any(damaged[max(0, index - 7) : index + 1])]
    for place, byte in data.draw(
        st.lists(st.tuples(st.sampled_from(places), st.integers(0, 255)), max_size=6)
    ):
        damaged[place] = byte
    with suppress(Malformed):
        assert all(name.isprintable() for name in read(bytes(damaged))[1].imports)


def reader_of(content, method, **lies):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as zipped:
        zipped.writestr("a", content)
    (info,) = zipped.infolist()
    for name, value in lies.items():
        setattr(info, name, value)
    return io.BufferedReader(MemberReader(file, 31, info), 16)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@given(
    size=st.integers(0, 6000),
    reads=st.lists(st.tuples(st.integers(0, 6100), st.integers(0, 900)), min_size=1, max_size=12),
)
def test_a_member_reads_like_its_bytes_in_any_order(method, size, reads):
    content = bytes(random.Random(size).choices(b"abc", k=size))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_BLOCK": 64, "_INPUT": 10, "_KEPT_BLOCKS": 2, "_CHECKPOINTS": 8}.items():
            patch.setattr(archive, name, value)
        reader = reader_of(content, method)
        for start, length in reads:
            reader.seek(start)
            assert reader.read(length) == content[start : start + length]


@pytest.mark.parametrize("lie", [{"CRC": 1}, {"file_size": 10}, {"file_size": 5000}, {"compress_size": 5}])
def test_a_member_that_differs_from_the_directory_is_an_error(lie):
    with pytest.raises(Malformed, match="zip directory"):
        reader_of(b"x" * 1000, zipfile.ZIP_DEFLATED, **lie).read()
