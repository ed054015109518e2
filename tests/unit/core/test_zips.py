"""A wheel, a source archive and a bundle are refused for the same faults."""

import struct
import zipfile

import pytest

from tfrefit.core.errors import RefitError
from tfrefit.core.files import GIB
from tfrefit.pipeline.bundle import open_bundle
from tfrefit.source.archives import members
from tfrefit.wheel.manifest import manifest_inside

READERS = {"wheel": manifest_inside, "source": lambda path: list(members(path, "it")), "bundle": open_bundle}
FLAGS, STORED_SIZE, SIZE, OFFSET = 8, 20, 24, 42  # Places in an entry of the zip directory.


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("name", "method", "declared", "said"),
    [
        ("a/../../b", zipfile.ZIP_STORED, {}, "would land outside"),
        ("\\b", zipfile.ZIP_STORED, {}, "would land outside"),
        ("a", zipfile.ZIP_BZIP2, {}, "another method"),
        ("a", zipfile.ZIP_STORED, {FLAGS: 1}, "encrypted"),
        ("a", zipfile.ZIP_DEFLATED, {SIZE: GIB}, "100 times its size"),
        ("a", zipfile.ZIP_DEFLATED, {STORED_SIZE: GIB}, "overlap"),
        ("a", zipfile.ZIP_DEFLATED, {OFFSET: GIB}, "outside the file"),
    ],
)
def test_every_reader_refuses_the_same(tmp_path, reader, name, method, declared, said):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(name, "text")
    data = bytearray(path.read_bytes())
    for place, value in declared.items():
        struct.pack_into("<I", data, data.index(b"PK\1\2") + place, value)
    path.write_bytes(data)
    with pytest.raises(RefitError, match=said):
        READERS[reader](path)
