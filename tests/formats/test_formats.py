"""What a release stored must open whole in every later one. Add samples; never edit them."""

import json
from pathlib import Path

import pytest

from tfrefit.build.manifest import Manifest
from tfrefit.build.plan import Plan
from tfrefit.core.documents import load_document, to_json
from tfrefit.core.settings import load_settings
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import load_snapshot
from tfrefit.pipeline.bundle import BundleIndex
from tfrefit.verify.record import TestRecord

SAMPLES = Path(__file__).parent
KINDS = {"plan-1": Plan, "manifest-1": Manifest, "test-record-1": TestRecord, "bundle-1": BundleIndex}


def holds(now, stored):
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("name", KINDS)
def test_no_stored_value_is_lost(name):
    path = SAMPLES / f"{name}.json"
    assert holds(
        json.loads(to_json(load_document(path, KINDS[name], name, ""))), json.loads(path.read_text())
    )


def test_a_snapshot_and_a_config():
    [toolkit] = resolve(load_snapshot(SAMPLES / "snapshot-1.json")).toolkits
    assert (toolkit.version.release[:2], toolkit.lacks) == ((12, 2), ())
    settings = load_settings({}, str(SAMPLES / "config-1.toml"))
    assert (settings.cuda, list(map(str, settings.compute)), settings.xla) == ("12.10", ["6.1", "8.6"], False)
