import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from tfrefit.core.errors import RefitError
from tfrefit.core.versions import (
    Capability,
    by_nearness,
    join_capabilities,
    parse_capabilities,
    parse_version,
    series,
    short,
    within,
)


@given(st.integers(2, 99), st.integers(0, 9))
def test_every_spelling_of_a_capability(major, minor):
    for form in ("{}.{}", "{}{}", "sm_{}{}", " SM{}{} ", "compute_{}{}", "{}.{}+PTX"):
        assert Capability.parse(form.format(major, minor)) == Capability(major, minor)


@pytest.mark.parametrize("text", ["", "8", "12", "8.", "8.10", "8.6.0", "0.5", "-8.6", "ampere", "8.6\nx"])
def test_what_is_no_capability(text):
    with pytest.raises(RefitError, match="not a compute capability"):
        Capability.parse(text)


def test_capabilities_sort_by_number_and_lose_repeats():
    assert join_capabilities(parse_capabilities("12.0; 86,8.6 sm_100,")) == "8.6,10.0,12.0"


def test_versions():
    assert {parse_version(text, "TensorFlow") for text in ("2.14.1", "v2.14.1", " V2.14.1 ")} == {
        Version("2.14.1")
    }
    assert short(Version("12.10.1")) == "12.10"
    with pytest.raises(RefitError, match="'latest' is not a version of TensorFlow"):
        parse_version("latest", "TensorFlow")


def test_a_release_candidate_counts_as_its_release():
    ranges = (">=2.15", "<2.15", "==2.15.*", "")
    assert [within(Version("2.15.0-rc1"), each) for each in ranges] == [True, False, True, True]


def test_the_nearest_release_is_counted_in_series_and_the_newer_wins_a_tie():
    releases = map(Version, ["1.14.0", "1.15.0", "1.15.5", "2.0.0", "2.0.4", "2.1.0", "2.2.0"])
    nearest = " ".join(map(str, by_nearness(Version("2.0.0+cu101"), releases)))
    assert nearest == "2.0.0 2.0.4 2.1.0 1.15.5 1.15.0 2.2.0 1.14.0"


def test_a_series_says_no_more_and_no_less_than_is_known():
    assert [str(series(Version(text))) for text in ("8.0.0", "8", "8.0", "8.9.7")] == [
        "8.0",
        "8",
        "8.0",
        "8.9",
    ]
