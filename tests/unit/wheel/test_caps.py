import pytest
from packaging.version import Version

from support.indexes import built_wheel, record_test
from tfrefit.publish.catalogue import install_arguments, read_catalogue
from tfrefit.publish.publishing import publish
from tfrefit.wheel.caps import caps_for


@pytest.mark.parametrize(
    ("release", "requires", "caps"),
    [
        ("1.13.2", None, ["numpy<1.20", "protobuf<3.21"]),
        ("2.14.1", None, ["numpy<2"]),
        ("2.18.0", None, []),
        ("1.14.0", ["numpy (<2.0,>=1.14.5)", "protobuf (>=3.6.1)"], ["numpy<1.20", "protobuf<3.21"]),
        ("2.5.3", ["NumPy~=1.19.2"], ["numpy<1.20"]),
        ("1.15.5+nv", ["numpy>=1.22,<1.24", "protobuf<4", "h5py==2.10.0"], ["numpy<2", "protobuf<3.21"]),
        ("1.15.5", ["numpy==2.*", "protobuf>3.21"], []),
        ("1.15.5", ["numpy==1.20.0"], ["numpy<2"]),
        ("1.15.5", ["numpy!=1.21.0", "not a requirement"], ["numpy<1.20"]),
        ("1.15.5", ["numpy>=1.22; python_version>='3.9'", "numpy; python_version<'3.9'"], ["numpy<1.20"]),
        ("1.15.5", ["numpy>=1.22; python_version=='3.8'", "protobuf; extra=='x'"], ["numpy<2"]),
        ("2.14.1", [], []),
    ],
)
def test_one_cap_for_a_package_and_none_against_the_wheels_own_range(release, requires, caps):
    assert caps_for(Version(release), requires, Version("3.8.18")) == caps


def test_the_install_command_of_an_official_wheel_has_the_caps():
    wanted = "tensorflow[and-cuda]==2.14.1"
    assert install_arguments(wanted, None) == ["install", "numpy<2", wanted]


def test_a_vendors_wheel_is_published_under_our_variant_and_installed_within_its_own_ranges(tmp_path):
    wheel = built_wheel(tmp_path, release="1.15.5", vendor="nv23.3.", requires="numpy>=1.22,<1.24 protobuf<4")
    [published] = publish([record_test(wheel)], str(tmp_path / "index"))
    assert published.index_url == (tmp_path / "index/cu122/simple").as_uri() + "/"
    [entry] = read_catalogue([str(tmp_path / "index")], Version("1.15.5"))
    wanted = "tensorflow==1.15.5+nv23.3.cu122"
    assert install_arguments(wanted, entry.index_url, entry.manifest)[3:] == [
        "numpy<2",
        "protobuf<3.21",
        wanted,
    ]
