"""Several rules may speak of one package."""

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from support import machines
from tfrefit.core.checks import Check
from tfrefit.doctor.environment import check_packages
from tfrefit.wheel.caps import caps_for
from tfrefit.wheel.official import official_needs


@pytest.mark.parametrize(
    ("protobuf", "fine"), [("4.25.3", "numpy 1.26.4, protobuf 4.25.3"), ("6.31.1", "numpy 1.26.4")]
)
def test_a_package_is_called_fine_once_and_only_if_it_breaks_no_rule(protobuf, fine):
    snapshot = machines.linux()
    machines.with_environment(snapshot, "2.14.1", numpy="1.26.4", protobuf=protobuf)
    outcomes = check_packages(official_needs(Version("2.14.1"), "linux"), machines.as_snapshot(snapshot))
    assert [each.detail for each in outcomes if isinstance(each, Check)] == [fine]


@pytest.mark.parametrize("python", ["3.7.9", "3.10.12"])
def test_doctor_calls_a_numpy_fine_exactly_if_test_and_which_would_install_it(python):
    for release in ("1.15.5", "2.3.4", "2.5.3", "2.6.5", "2.7.4", "2.14.1", "2.18.1"):
        (cap,) = (each for each in caps_for(Version(release), None, Version(python)) if "numpy" in each)
        for numpy in ("1.19.5", "1.23.5", "1.26.4", "2.0.2", "2.6.0"):
            snapshot = machines.linux(python=python)
            machines.with_environment(snapshot, release, numpy=numpy)
            found = check_packages(official_needs(Version(release), "linux"), machines.as_snapshot(snapshot))
            advice = [each.advice for each in found if not isinstance(each, Check)]
            expected = [] if numpy in Requirement(cap).specifier else [f"Install {cap}."]
            assert advice == expected, (release, numpy)
