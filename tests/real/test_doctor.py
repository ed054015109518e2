"""doctor beside the real loader, on tensorflow-gpu 1.13.1 under Python 3.7."""

import json
import os
import re
import subprocess

import pytest

from sandbox.store import conda_env, part, pypi_wheel
from support.cli import tf_refit
from support.logs import explain_text
from tfrefit.core.process import run_or_fail


@pytest.fixture(scope="module")
def python():
    def install(directory):
        base = conda_env("python-3.7", "python=3.7", "pip") / "bin/python"
        wheel = pypi_wheel("tensorflow-gpu==1.13.1", "manylinux1_x86_64", "3.7")
        pip = [directory / "bin/python", "-m", "pip", "install", "--no-compile", "--no-deps"]
        for command in ([base, "-m", "venv", directory], [*pip, wheel, "numpy==1.16.6", "six"]):
            run_or_fail(command, "install tensorflow-gpu 1.13.1", "Check the network and the disk.")

    return part("tensorflow-gpu-1.13.1-installed", install, "1 GB") / "bin/python"


def import_error(python, library_path, before=":"):
    command = ["sh", "-c", f'{before}\nexec "$0" -c "import tensorflow"', python]
    variables = os.environ | {"LD_LIBRARY_PATH": str(library_path)}
    return subprocess.run(command, env=variables, capture_output=True, text=True).stderr


def missing_in(traceback):
    return re.search(r"ImportError: (\S+): cannot open shared object", traceback)[1]


def stand_in(path):
    """An empty library: enough for the loader to go on to the next."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-shared", "-x", "c", "/dev/null", "-o", path], check=True)


def test_doctor_names_each_library_that_the_import_stops_at(python, tmp_path):
    def diagnosis(library_path, *flags):
        arguments = ["doctor", "--python", python, "--json", *flags]
        return json.loads(tf_refit(*arguments, env={"LD_LIBRARY_PATH": library_path}, code=1).stdout)

    folder = tmp_path / "my 'cuda'" / "lib64"
    first = import_error(python, folder)
    assert missing_in(first) == "libcublas.so.10.0"
    assert "libcublas.so.10.0" in explain_text(first).cause

    while "cannot open shared object" in (traceback := import_error(python, folder)):
        assert diagnosis(folder)["import_fails_at"] == missing_in(traceback)
        stand_in(folder / missing_in(traceback))
    assert diagnosis(folder)["import_fails_at"] is None

    # Off the path again, the pasted fix gets the real loader past every library.
    for lazy in ("libcufft.so.10.0", "libcurand.so.10.0"):
        stand_in(folder / lazy)
    fix = diagnosis("", "--cuda", folder.parent)["remedies"][0]["commands"][0]
    assert missing_in(import_error(python, "")) == "libcublas.so.10.0"
    assert import_error(python, "", before=fix) == traceback
