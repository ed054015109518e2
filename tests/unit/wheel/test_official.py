import pytest
from packaging.version import Version

from tfrefit.core.versions import join_capabilities, short
from tfrefit.machine.nvidia import can_target
from tfrefit.releases import latest_versions, official_wheels
from tfrefit.wheel.official import built_alike, libraries_for, official_needs, official_releases


def needs_of(version, os="linux", python=None):
    return official_needs(Version(version), os, python and Version(python))


@pytest.mark.parametrize(("os", "end"), [("linux", "99"), ("windows", "2.11")])
def test_every_line_is_there_newest_first(os, end):
    lines = [short(version) for version in latest_versions() if version < Version(end)]
    assert list(dict.fromkeys(short(needs.version) for needs in official_releases(os))) == lines
    assert lines[-13:] == ["2.0", *(f"1.{minor}" for minor in range(15, 3, -1))]


@pytest.mark.parametrize("os", ["linux", "windows"])
def test_each_row_was_read_from_one_of_its_releases_and_fits_nvidias_tables(os):
    for row in official_wheels(os):
        assert row.read and set(row.read) <= set(row.releases)
        assert all(can_target(row.cuda, capability) for capability in (*row.sass, *row.ptx))


@pytest.mark.parametrize(("version", "os"), [("2.11.0", "windows"), ("1.3.0", "linux"), ("99.0.0", "linux")])
def test_a_line_without_a_gpu_wheel_has_no_needs(version, os):
    assert needs_of(version, os) is None


@pytest.mark.parametrize("version", ["2.14", "2.14.0rc1", "2.14.9"])
def test_an_unlisted_patch_gets_its_lines_row(version):
    assert (needs_of(version).version, needs_of(version).cuda) == (Version(version), Version("11.8"))


def test_patches_differ_in_pythons_and_even_in_gpus():
    assert [min(needs_of(version).pythons) for version in ("1.15.0", "1.15.5")] == [
        Version("2.7"),
        Version("3.6"),
    ]
    assert {Version("1.15.0"), Version("1.15.5")} <= {needs.version for needs in official_releases("linux")}
    assert join_capabilities(needs_of("1.12.3").sass) == "3.7" != join_capabilities(needs_of("1.12.0").sass)


def test_a_python_narrows_the_choice_only_where_it_has_a_wheel():
    assert needs_of("2.14.1", python="3.11.7").pythons == (Version("3.11"),)
    assert list(map(str, needs_of("2.14.1", python="3.12.1").pythons)) == ["3.9", "3.10", "3.11"]


def test_a_rebuild_loads_its_own_toolchains_libraries():
    old = libraries_for(Version("1.13.1"), "windows", Version("9.0"), Version("7.5"))
    assert [library.file for library in old if library.at_import][:2] == ["msvcp140.dll", "cublas64_90.dll"]
    future = libraries_for(Version("2.99.0"), "linux", Version("12.2"), Version("9.3"))
    assert {"libcudart.so.12", "libcufft.so.11", "libcudnn.so.9"} <= {library.file for library in future}
    assert not any(library.at_import for library in future)


def test_patches_are_alike_only_within_a_row_and_for_the_same_python():
    assert list(map(str, built_alike(needs_of("1.12.3", "windows"), Version("3.6.8")))) == [
        "1.12.0",
        "1.12.2",
    ]
    assert Version("1.12.0") not in built_alike(needs_of("1.12.3"), None)
    assert built_alike(needs_of("1.15.0"), Version("2.7")) == []
