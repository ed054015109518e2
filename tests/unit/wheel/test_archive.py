import struct
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.wheels import BUILD_INFO, recent_linux_files, write_wheel
from tfrefit.core.errors import RefitError
from tfrefit.core.files import GIB
from tfrefit.wheel import archive
from tfrefit.wheel.correction import rewrite_wheel
from tfrefit.wheel.inspection import inspect_wheel
from tfrefit.wheel.record import record_problems


@pytest.fixture
def wheel(tmp_path):
    return write_wheel(tmp_path, recent_linux_files())


def append(wheel, name, content=b"", **options):
    with zipfile.ZipFile(wheel, "a") as opened:
        opened.writestr(name, content, **options)


def declare(wheel, field_offset, value):
    """Overwrites a size of the first member in the zip directory."""
    data = bytearray(wheel.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + field_offset, value)
    wheel.write_bytes(data)


def test_every_truncation_is_an_error(wheel):
    whole = wheel.read_bytes()
    for size in range(0, len(whole), 53):
        wheel.write_bytes(whole[:size])
        with pytest.raises(RefitError, match="cut short"):
            inspect_wheel(wheel)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_wheel(tmp_path_factory.mktemp("sample"), recent_linux_files())


@settings(max_examples=200)
@given(data=st.data())
def test_damage_gives_an_error_a_finding_or_the_same_answer(sample, data):
    content = bytearray(sample.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    damaged = sample.parent / "damaged" / sample.name
    damaged.parent.mkdir(exist_ok=True)
    damaged.write_bytes(content)
    try:
        inspection, problems = inspect_wheel(damaged), record_problems(damaged)
        rewrite_wheel(damaged, sample.parent / "out", local_version="x", drop_manylinux=True)
    except RefitError:
        return
    assert problems or inspection == inspect_wheel(sample)


@pytest.mark.parametrize("name", ["../evil.py", "/etc/evil", "a/../../evil", "C:/evil", "a\\..\\b", "a\nb"])
def test_a_name_that_leaves_the_wheel_is_refused(wheel, name):
    append(wheel, name)
    with pytest.raises(RefitError, match=r"would land outside|not the name of a file"):
        inspect_wheel(wheel)


def test_two_members_that_install_to_one_place_are_refused(wheel):
    append(wheel, f"tensorflow-2.14.1.data/purelib/tensorflow/{BUILD_INFO}", "is_cuda_build = False")
    with pytest.raises(RefitError, match="twice"):
        inspect_wheel(wheel)


def test_a_method_other_than_deflate_is_refused(wheel):
    append(wheel, "a.txt", compress_type=zipfile.ZIP_BZIP2)
    with pytest.raises(RefitError, match="another method"):
        inspect_wheel(wheel)


@pytest.mark.parametrize(("field", "message"), [(24, "100 times its size"), (20, "overlap")])
def test_a_bomb_is_refused_before_anything_is_inflated(wheel, field, message):
    declare(wheel, field, 3 * GIB)
    with pytest.raises(RefitError, match=message):
        inspect_wheel(wheel)


@pytest.mark.parametrize("limit", [{"members": 3}, {"directory_bytes": 200}, {"unpacked_bytes": 200}])
def test_each_limit_is_enforced(wheel, monkeypatch, limit):
    monkeypatch.setattr(archive, "WHEEL", replace(archive.WHEEL, **limit))
    with pytest.raises(RefitError, match="than the limit of"):
        inspect_wheel(wheel)


def test_record_problems_names_changed_unlisted_and_missing_files(tmp_path):
    assert record_problems(write_wheel(tmp_path, recent_linux_files())) == []
    wheel = write_wheel(tmp_path, {"a.py": "1", "gone.py": ""}, edits={"a.py": "2", "new.py": ""})
    wheel.write_bytes(wheel.read_bytes().replace(b"gone.py", b"else.py"))
    assert record_problems(wheel) == [
        "tensorflow/a.py differs from RECORD.",
        "tensorflow/else.py is not in RECORD.",
        "tensorflow/new.py is not in RECORD.",
        "tensorflow/gone.py is in RECORD but not in the wheel.",
    ]
