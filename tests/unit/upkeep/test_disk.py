import json
import os

import pytest

from support.cli import tf_refit
from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, locked, write_file
from tfrefit.core.home import OWNER_MARK, Area
from tfrefit.upkeep import disk

KEY, OTHER = "0123abcd", "4567cdef"
BLOB = os.urandom(MIB)
EVERYTHING = set(Area)


def fill(*names):
    for area in Area:
        for name in names:
            write_file(area.path / name / "blob", BLOB)


def holding(name):
    return {area for area in Area if (area.path / name / "blob").exists()}


def megabytes(report):
    return {usage.area: usage.bytes // MIB for usage in report.areas}


def test_without_flags_it_only_shows():
    fill(KEY)
    shown = tf_refit("clean", code=0).stdout
    assert all(f"\n{area.value} " in shown for area in Area)
    assert "12 MiB" in shown
    assert holding(KEY) == EVERYTHING


def test_an_unused_home_stays_untouched(home):
    assert disk.free(EVERYTHING).total_bytes == 0
    assert not list(home.iterdir())


def test_all_spares_wheels_and_state_until_they_are_named():
    fill(KEY)
    report = json.loads(tf_refit("clean", "--all", "--json", code=0).stdout)
    assert (report["format"], report["freed_bytes"] // MIB, report["total_bytes"] // MIB) == (1, 10, 2)
    assert holding(KEY) == {Area.WHEELS, Area.STATE}
    tf_refit("clean", "--free", "wheels", code=0)
    assert holding(KEY) == {Area.STATE}


def test_area_names():
    assert disk.chosen_areas(" Work; disk_cache, ", rebuildable=False) == {Area.WORK, Area.DISK_CACHE}
    with pytest.raises(RefitError, match="Did you mean sources"):
        disk.chosen_areas("work,source", rebuildable=False)


def test_a_hard_link_takes_no_room_and_frees_none():
    write_file(Area.SOURCES.path / "blob", BLOB)
    os.link(Area.SOURCES.path / "blob", Area.WORK.path / "blob")
    assert sum(megabytes(disk.measure()).values()) == 1
    assert disk.free({Area.SOURCES}).freed_bytes == 0


def test_other_peoples_directories_in_the_home_survive(home):
    theirs = [home / "work" / "thesis.tex", home / "downloads" / "data", home / "photos" / "cat"]
    for path in theirs:
        path.parent.mkdir()
        path.write_text("precious")
    fill(KEY)
    assert "did not make this directory" in tf_refit("clean", "--all", code=1).stdout
    assert [path.read_text() for path in theirs] == ["precious"] * 3
    assert holding(KEY) == {Area.WORK, Area.DOWNLOADS, Area.WHEELS, Area.STATE}


def test_links_are_never_followed(tmp_path):
    write_file(tmp_path / "blob", BLOB)
    (tmp_path / OWNER_MARK).touch()
    Area.LOGS.path.symlink_to(tmp_path)
    write_file(Area.WORK.path / KEY / "file", "")
    (Area.WORK.path / KEY / "bazel-out").symlink_to(tmp_path)
    (Area.TOOLS.path / "lib").symlink_to(tmp_path)
    assert disk.measure().total_bytes < MIB
    disk.free(EVERYTHING)
    assert sorted(os.listdir(tmp_path)) == [OWNER_MARK, "blob"]
    assert not (Area.WORK.path / KEY).exists() and not (Area.TOOLS.path / "lib").exists()


def test_a_running_build_keeps_its_workspace_and_all_that_is_shared():
    fill(KEY, OTHER)
    with locked(Area.WORK.path / OTHER):
        pass
    with locked(Area.WORK.path / KEY):
        assert "running" in tf_refit("clean", "--all", code=1).stdout
    assert holding(KEY) == EVERYTHING
    assert holding(OTHER) == EVERYTHING - {Area.WORK, Area.BAZEL_OUTPUT}
    tf_refit("clean", "--all", code=0)
    assert holding(KEY) == {Area.WHEELS, Area.STATE}


def test_a_running_download_keeps_the_caches():
    fill(KEY)
    with locked(Area.DOWNLOADS.path / "archive"):
        disk.free({Area.DOWNLOADS, Area.SOURCES})
    assert holding(KEY) == EVERYTHING


def test_what_a_killed_clean_left_goes_next_time(monkeypatch):
    fill(KEY)
    with monkeypatch.context() as killed:
        killed.setattr(disk, "remove_tree", lambda _: None)
        disk.free(EVERYTHING)
    assert not holding(KEY)
    assert disk.free(EVERYTHING).freed_bytes // MIB == len(Area)


@pytest.fixture
def output_base(tmp_path):
    write_file(tmp_path / KEY / "execroot" / "blob", BLOB)
    write_file(Area.WORK.path / KEY / "tensorflow" / "blob", BLOB)
    write_file(Area.WORK.path / KEY / "output-base", f"{tmp_path / KEY}\n")
    return tmp_path / KEY


def test_output_under_an_output_root_is_found_even_after_its_workspace_went(output_base):
    (output_base / OWNER_MARK).touch()
    with locked(Area.WORK.path / KEY):
        disk.free(EVERYTHING)
    left = megabytes(disk.free({Area.WORK}))
    assert (left[Area.WORK], left[Area.BAZEL_OUTPUT]) == (0, 1)
    disk.free({Area.BAZEL_OUTPUT})
    assert os.listdir(output_base) == [OWNER_MARK]


def test_a_pointer_to_an_unmarked_directory_is_ignored(output_base):
    disk.free(EVERYTHING)
    assert (output_base / "execroot" / "blob").exists()
