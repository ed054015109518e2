"""`--run` on a TensorFlow of a few lines. tests/real/test_doctor.py has the real ones."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pytest
from packaging.version import Version

from support.machines import as_snapshot, linux
from tfrefit.core.errors import RefitError
from tfrefit.core.settings import Settings
from tfrefit.doctor.command import seconds_to_run
from tfrefit.doctor.diagnosis import diagnose
from tfrefit.doctor.model import Run
from tfrefit.doctor.report import render
from tfrefit.doctor.running import Observation, merge_run_result, observe
from tfrefit.wheel.official import official_needs


def predicted(**keys):
    snapshot = as_snapshot(linux(**keys))
    return diagnose(official_needs(Version("2.15.0"), "linux"), snapshot), snapshot


@pytest.fixture
def after_running(tmp_path, monkeypatch):
    def run(code, seconds=60, **keys):
        (tmp_path / "tensorflow.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        diagnosis, snapshot = predicted(**keys)
        return merge_run_result(
            diagnosis, observe(sys.executable, list(diagnosis.libraries), seconds), snapshot
        )

    return run


@pytest.mark.parametrize(
    ("code", "finding", "remedy"),
    [
        ("raise AttributeError('_ARRAY_API not found')", "NumPy is of another generation", "numpy<2"),
        ("raise KeyError('https://me:hunter22@host/x')", "KeyError: 'https://***@host/x'", "new environment"),
        ("import os; os.kill(os.getpid(), 9)", "crashed with signal 9", "new environment"),
        (
            "raise ImportError('libcublas.so.12: cannot open shared object file')",
            "libcublas",
            "search|LD_LIB",
        ),
    ],
)
def test_a_failure_that_was_not_predicted_has_a_remedy(after_running, code, finding, remedy):
    diagnosis = after_running(code)
    assert "will not import" in render(diagnosis)
    assert finding in diagnosis.findings[0].text
    assert any(words in diagnosis.remedies[0].text for words in remedy.split("|"))
    assert "doctor --run" not in diagnosis.remedies[0].text


def test_a_hang_ends_at_the_time_limit(after_running):
    diagnosis = after_running("import time; time.sleep(600)", seconds=1)
    assert "did not end within 1 s" in diagnosis.findings[0].text


@pytest.mark.parametrize("piece", ["x" * 99 + "\n", "x" * 100], ids=["lines", "one line"])
def test_a_flood_takes_little_memory_and_its_last_words_count(after_running, piece):
    flood = f"for _ in range(100): print({piece!r} * 10_000, end='')\nprint(flush=True)\n"
    predicted()  # Reads the tables.
    tracemalloc.start()
    try:
        diagnosis = after_running(flood + "raise AttributeError('_ARRAY_API not found')")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 << 20
    assert "NumPy is of another generation" in diagnosis.findings[0].text


def test_a_predicted_remedy_gains_the_cure_of_the_import(after_running):
    (remedy,) = after_running("raise AttributeError('_ARRAY_API not found')", on_path=False).remedies
    assert "numpy<2" in remedy.text and remedy.commands[0].startswith("export LD_LIBRARY_PATH")


def test_the_loaders_choice_is_held_against_the_prediction(after_running, tmp_path):
    library = tmp_path / "libcudart.so.12"
    subprocess.run(["gcc", "-shared", "-x", "c", "/dev/null", "-o", library], check=True)
    diagnosis = after_running(f"import ctypes; ctypes.CDLL({str(library)!r}); ctypes.CDLL('libcufft.so.11')")
    assert diagnosis.run.loaded["libcudart.so.12"] == str(library)
    assert "libcudnn.so.8" not in diagnosis.run.loaded
    assert any(one.kind == "misprediction" and str(library) in one.text for one in diagnosis.findings)


def test_a_run_on_the_gpu_outranks_the_prediction_and_one_on_the_cpu_does_not():
    diagnosis, snapshot = predicted(on_path=False)
    good = Observation(Run(imported=True, gpus=1, computed=True, loaded={}), "", None)
    assert merge_run_result(diagnosis, good, snapshot).healthy
    on_cpu = replace(good, run=Run(imported=True, gpus=0, computed=False, loaded={}))
    assert merge_run_result(diagnosis, on_cpu, snapshot).remedies == diagnosis.remedies
    assert not merge_run_result(predicted()[0], on_cpu, snapshot).healthy


@pytest.mark.parametrize("timeout", ["0", "-1", "soon", "", "9" * 5000])
def test_a_bad_time_limit_is_refused(timeout):
    with pytest.raises(RefitError, match="no number of seconds"):
        seconds_to_run(Settings(), run=True, timeout=timeout, names_another=False)
