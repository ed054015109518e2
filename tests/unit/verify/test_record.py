"""A run with no GPU never replaces a GPU's result."""

import os
import shutil

import pytest

from support.indexes import built_wheel, record_test
from tfrefit.core.checks import Check, Status, failures
from tfrefit.core.errors import RefitError
from tfrefit.core.files import sha256_of
from tfrefit.pipeline import test as stage
from tfrefit.publish.approval import approve
from tfrefit.verify.record import TestRecord, load_record

PASSED, FAILED, NOT_RUN = Status.PASSED, Status.FAILED, Status.NOT_RUN


@pytest.fixture
def wheel(tmp_path):
    return built_wheel(tmp_path)


@pytest.fixture
def run_without_gpu(wheel, monkeypatch):
    def run(cpu=PASSED, **options):
        checks = (Check("import", cpu), Check("GPU", NOT_RUN, needs_gpu=True))
        monkeypatch.setattr(stage, "check_wheel", lambda *_: TestRecord(wheel.name, sha256_of(wheel), checks))
        return stage.test(wheel, **options)

    return run


def test_a_gpus_failure_stands_until_a_gpu_passes(wheel, run_without_gpu):
    record_test(wheel, gpu=FAILED)
    assert not run_without_gpu().passed
    with pytest.raises(RefitError, match="Its test failed: matmul on the GPU"):
        approve(wheel, without_gpu_test=True)
    assert approve(record_test(wheel), without_gpu_test=False).path == wheel


def test_a_gpus_pass_stands_but_does_not_meet_this_runs_need_of_one(wheel, run_without_gpu):
    record_test(wheel)
    assert run_without_gpu().gpu_tested
    assert not run_without_gpu(require_gpu=True).passed
    assert approve(wheel, without_gpu_test=False).path == wheel


@pytest.mark.parametrize("gpu", [PASSED, FAILED])
def test_a_failure_with_no_gpu_counts_until_the_next_run(wheel, run_without_gpu, gpu):
    on_gpu = load_record(record_test(wheel, gpu=gpu))
    assert failures(run_without_gpu(FAILED).checks)[-1].name == "import (in a later run with no GPU)"
    assert not load_record(wheel).passed
    assert run_without_gpu() == load_record(wheel) == on_gpu


def test_a_record_that_is_brought_back_with_its_old_date_counts(wheel, run_without_gpu, home):
    beside = record_test(wheel, gpu=FAILED).with_name(f"{wheel.name}.test.json")
    away = beside.rename(beside.with_name("on the GPU machine"))
    shutil.rmtree(home / "state" / "tests")
    assert run_without_gpu().passed
    os.utime(away.replace(beside), (1, 1))
    assert not load_record(wheel).passed


def test_a_damaged_copy_is_written_again_from_the_other(wheel, run_without_gpu):
    record_test(wheel, gpu=FAILED).with_name(f"{wheel.name}.test.json").write_text("{")
    assert not run_without_gpu().passed
    assert not load_record(wheel).passed
