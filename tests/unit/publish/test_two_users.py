"""A directory index that a group may write in. Only root can become two users; anyone else plays both."""

import os
import shutil
import stat
import tempfile
import traceback
from pathlib import Path

import pytest

from support.indexes import built_wheel, record_test
from tfrefit.core import data
from tfrefit.core.errors import RefitError
from tfrefit.publish.approval import approve
from tfrefit.publish.catalogue import read_catalogue
from tfrefit.publish.static import add_to_directory

IS_ROOT = os.geteuid() == 0
ADA, BEN, LAB = 60001, 60002, 60003 if IS_ROOT else os.getegid()


@pytest.fixture
def place(monkeypatch):
    """Unlike tmp_path and perhaps the checkout, it is open to other users."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        shutil.copytree(data.CONFIGS / "templates", Path(directory, "templates"))
        monkeypatch.setattr(data._templates().loader, "searchpath", [f"{directory}/templates"])
        yield Path(directory)


def shared_index(place, mode):
    (index := place / "index").mkdir()
    os.chown(index, -1, LAB)
    index.chmod(mode)
    return index


def publish_as(user, umask, index, **wheel):
    """Returns the refusal, or nothing."""
    approved = approve(record_test(built_wheel(index.parent, **wheel)), without_gpu_test=False)
    # A first run as ourselves imports all that the user may be unable to read.
    (twin := index.with_name("twin")).mkdir(exist_ok=True)
    shutil.copymode(index, twin)
    add_to_directory(approved, twin)
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with open(reader) as said:
            assert os.waitpid(child, 0)[1] == 0
            return said.read()
    code = 1
    try:
        if IS_ROOT:
            os.setgroups([LAB])
            os.setgid(user)
            os.setuid(user)
        os.umask(umask)
        try:
            add_to_directory(approved, index)
        except RefitError as error:
            os.write(writer, str(error).encode())
        code = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


@pytest.mark.parametrize(("mode", "umask"), [(0o2775, 0o022), (0o775, 0o022), (0o770, 0o077)])
def test_both_publish_in_turn(place, mode, umask):
    index = shared_index(place, mode)
    assert publish_as(ADA, umask, index) == ""
    assert publish_as(BEN, umask, index, release="2.13.1") == ""
    assert publish_as(BEN, umask, index, cuda="11.8") == ""
    assert publish_as(ADA, umask, index, cuda="11.8", release="2.13.1") == ""
    assert len(read_catalogue([str(index)], None)) == 4
    for path in index.rglob("*"):
        needed = stat.S_IRWXG if path.is_dir() else stat.S_IRGRP
        assert (path.stat().st_gid, path.stat().st_mode & needed) == (LAB, needed), path
        assert not path.stat().st_mode & stat.S_IWOTH


@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_an_index_that_is_not_shared_is_not_opened_up(place, mode):
    index = shared_index(place, mode)
    os.chown(index, ADA if IS_ROOT else -1, -1)
    assert publish_as(ADA, 0o022, index) == ""
    assert [path for path in index.glob("*/**/*") if path.stat().st_mode & 0o022] == []


def test_a_part_that_is_closed_to_us_is_refused_with_the_cure(place):
    index = shared_index(place, 0o2775)
    assert publish_as(ADA, 0o022, index) == ""
    (index / "cu122/simple/tensorflow").chmod(0o555)
    if not IS_ROOT:
        index.chmod(0o755)  # Or its owner would open it up again.
    said = publish_as(BEN, 0o022, index, release="2.13.1")
    assert f"chmod -R g+rwX {index}" in said and "TFREFIT_HOME" not in said
    assert len(list(index.rglob("*.whl*"))) == 3
