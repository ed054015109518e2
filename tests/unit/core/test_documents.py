from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from packaging.version import Version

from tfrefit.core.documents import fingerprint, load_cached, load_document, save_cached, save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.versions import Capability


@dataclass(frozen=True)
class Sample:
    version: Version
    capabilities: tuple[Capability, ...]
    path: Path
    note: str | None = None
    format: int = 1


SAMPLE = Sample(Version("12.10"), (Capability(8, 6), Capability(12, 0)), Path("/é d"))
STORED = '{"format": 1, "version": "12.10", "capabilities": ["8.6", "12.0"], "path": "/é d"}'


def load(directory, text):
    (directory / "f").write_text(text)
    return load_document(directory / "f", Sample, "sample", "Make it again.")


def test_a_round_trip(tmp_path):
    save_document(tmp_path / "f", SAMPLE)
    assert load(tmp_path, (tmp_path / "f").read_text()) == SAMPLE


def test_keys_that_a_later_release_adds_are_ignored(tmp_path):
    assert load(tmp_path, STORED.replace("{", '{"later": [], ')) == SAMPLE


DAMAGED = {
    "empty": ("", "damaged"),
    "cut": (STORED[:40], "damaged"),
    "list": ("[1]", "no format number"),
    "deep": ("[" * 100_000, "damaged"),
    "float": (STORED.replace('"12.10"', "12.10"), r"\$\.version"),
    "version": (STORED.replace("12.10", "x"), r"\$\.version"),
    "capability": (STORED.replace("8.6", "x"), r"capabilities\[0\]"),
    "missing key": (STORED.replace("path", "other"), "path"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_damage_is_named_with_its_remedy(tmp_path, case):
    with pytest.raises(RefitError, match=DAMAGED[case][1]) as caught:
        load(tmp_path, DAMAGED[case][0])
    assert caught.value.next_step == "Make it again."


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(RefitError, match="Upgrade"):
        load(tmp_path, '{"format": 2}')


def test_a_changed_cache_entry_reads_as_absent_or_as_before(tmp_path):
    path = tmp_path / "f"
    assert load_cached(path, Sample) is None
    save_cached(path, SAMPLE)
    assert load_cached(path, Sample) == SAMPLE
    whole = path.read_bytes()
    for place in range(len(whole)):
        for data in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(data)
            assert load_cached(path, Sample) in (None, SAMPLE)


def test_fingerprints_follow_values_and_not_key_order():
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})
    values = [("ab", "c"), ("a", "bc"), (1,), ("1",), (SAMPLE,), (replace(SAMPLE, note=""),)]
    assert len({fingerprint(*value) for value in values}) == len(values)
