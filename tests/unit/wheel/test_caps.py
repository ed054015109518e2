import shlex

import pytest
from packaging.version import Version

from support import machines
from support.cli import tf_refit
from support.indexes import built_wheel, record_test
from tfrefit.core.process import pasteable
from tfrefit.publish.catalogue import install_arguments
from tfrefit.publish.publishing import publish
from tfrefit.wheel.caps import caps_for
from tfrefit.wheel.manifest import manifest_inside


@pytest.mark.parametrize(
    ("release", "requires", "caps"),
    [
        ("1.13.2", None, ["numpy<1.20", "protobuf<3.21"]),
        ("2.14.1", None, ["numpy<2"]),
        ("2.18.0", None, ["numpy<2.6"]),
        ("1.14.0", ["numpy (<2.0,>=1.14.5)", "protobuf (>=3.6.1)"], ["numpy<1.20", "protobuf<3.21"]),
        ("2.5.3", ["NumPy~=1.19.2"], ["numpy<1.20"]),
        ("1.15.5+nv", ["numpy>=1.22,<1.24", "protobuf<4", "h5py==2.10.0"], ["numpy<1.24", "protobuf<3.21"]),
        ("1.15.5", ["numpy==2.*", "protobuf>3.21"], []),
        ("1.15.5", ["numpy==1.20.0"], ["numpy<1.24"]),
        ("1.15.5", ["numpy!=1.21.0", "not a requirement"], ["numpy<1.20"]),
        ("1.15.5", ["numpy>=1.22; python_version>='3.9'", "numpy; python_version<'3.9'"], ["numpy<1.20"]),
        ("1.15.5", ["numpy>=1.22; python_version=='3.8'", "protobuf; extra=='x'"], ["numpy<1.24"]),
        ("2.14.1", [], []),
    ],
)
def test_one_cap_for_a_package_and_none_against_the_wheels_own_range(release, requires, caps):
    assert caps_for(Version(release), requires, Version("3.8.18")) == caps


def test_the_install_command_of_an_official_wheel_has_the_caps():
    wanted = "tensorflow[and-cuda]==2.14.1"
    assert install_arguments(wanted, None) == ["install", "numpy<2", wanted]


def test_no_cap_lies_below_the_first_wheel_for_a_python():
    assert caps_for(Version("1.15.5"), ["numpy>=1.16"], Version("3.10.4")) == ["numpy<1.24"]


def printed_command(tmp_path, wheel, machine):
    list(publish([record_test(wheel)], str(tmp_path / "index")))
    snapshot = machines.save(machine, tmp_path)
    return tf_refit("which", "--index", tmp_path / "index", "--snapshot", snapshot, code=0)


def test_a_vendors_wheel_is_published_under_our_variant_and_installed_within_its_own_ranges(tmp_path):
    requires = "numpy>=1.22,<1.24 protobuf<4 h5py==2.10.0"
    wheel = built_wheel(tmp_path, release="1.15.5", vendor="nv23.3.", requires=requires, python="3.8")
    answer = printed_command(tmp_path, wheel, machines.linux(gpus=["7.5"], python="3.8.18"))
    index = (tmp_path / "index/cu122/simple").as_uri() + "/"
    assert shlex.split(answer.stdout)[3:] == [
        index,
        "numpy<1.24",
        "protobuf<3.21",
        "tensorflow==1.15.5+nv23.3.cu122",
    ]
    assert "too old" not in answer.stderr


def test_an_old_python_is_told_to_upgrade_its_pip_first(tmp_path):
    wheel = built_wheel(tmp_path, release="2.4.4", python="3.6")
    answer = printed_command(tmp_path, wheel, machines.linux(gpus=["7.5"], python="3.6.15"))
    assert 'pip install --upgrade "pip<22"' in answer.stderr


@pytest.mark.parametrize(("rehearsal", "caps"), [(False, ["numpy<2"]), (True, [])])
def test_a_manifest_that_lists_no_requirements_gets_the_caps_of_its_release(tmp_path, rehearsal, caps):
    manifest = manifest_inside(built_wheel(tmp_path, rehearsal=rehearsal))
    assert install_arguments("tensorflow==2.14.1+cu122", None, manifest)[1:-1] == caps


def test_a_cap_is_no_redirection_on_windows():
    assert pasteable(["pip", "numpy<2", "a&b\\", "c d"], windows=True) == r'pip "numpy<2" "a&b\\" "c d"'
