"""Environments for Pythons whose own pip is too old for today's wheels."""

import json
import shlex
import subprocess

import pytest
from packaging.version import Version

from sandbox.store import conda_env, pypi_wheel
from support import machines
from support.cli import tf_refit
from support.indexes import manifest_json, record_test, write_wheel
from support.wheels import recent_linux_files
from tfrefit.core.environments import create_environment, download_packages, install, interpreter_of
from tfrefit.wheel.correction import rewrite_wheel
from tfrefit.wheel.manifest import MANIFEST_NAME


def old_python(version):
    return str(conda_env(f"python-{version}", f"python={version}", size="0.2 GB") / "bin" / "python")


def installed(environment, package):
    command = [interpreter_of(environment), "-c", f"import {package}; print({package}.__version__)"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.parametrize(
    ("version", "newest_pip"), [("3.6", "21.3.1"), pytest.param("3.8", "25.0.1", marks=pytest.mark.slow)]
)
def test_saved_packages_bring_the_newest_pip_and_install_without_it_too(tmp_path, version, newest_pip):
    python, saved = old_python(version), tmp_path / "saved"
    download_packages(python, Version(version), saved, ["six==1.16.0"])

    def offline(name):
        create_environment(tmp_path / name, python, Version(version))
        install(tmp_path / name, Version(version), ["--no-index", "--find-links", str(saved), "six"])
        assert installed(tmp_path / name, "six") == "1.16.0"
        return tmp_path / name

    assert installed(offline("with pip"), "pip") == newest_pip
    (saved / f"pip-{newest_pip}-py3-none-any.whl").unlink()
    offline("as in an older bundle")


@pytest.mark.slow
@pytest.mark.parametrize(("release", "version"), [("1.13.2", "3.6"), ("1.14.0", "3.7")])
def test_an_old_official_wheel_passes(release, version):
    wheel = pypi_wheel(f"tensorflow=={release}", "manylinux1_x86_64", version)
    finished = tf_refit("test", "--wheel", wheel, "--python", old_python(version), "--json", code=0)
    checks = {check["name"]: check for check in json.loads(finished.stdout)["checks"]}
    assert checks["install"]["detail"].endswith("with numpy<1.20 protobuf<3.21")
    for name in ("import", "matmul on CPU:0", "convolution on CPU:0", "gradient on CPU:0"):
        assert checks[name]["status"] == "passed"


@pytest.mark.slow
def test_a_wheels_own_ranges_outrank_our_caps(tmp_path):
    """Our table holds 1.15 below numpy 1.20, and a vendor's build of it asks for a later one."""
    files = recent_linux_files()
    files["__init__.py"] = "import numpy\nassert numpy.__version__.startswith('1.23.'), numpy.__version__\n"
    wheel = write_wheel(
        tmp_path,
        "tensorflow",
        "1.15.5+nv23.3",
        {
            f"tensorflow/{name}": each.encode() if isinstance(each, str) else each
            for name, each in files.items()
        },
        tag="cp38-cp38-linux_x86_64",
        metadata="Requires-Dist: numpy (>=1.22,<1.24)\nRequires-Dist: protobuf (<4)\n",
    )
    # A stand-in cannot do the arithmetic that follows the import.
    finished = tf_refit("test", "--wheel", wheel, "--python", old_python("3.8"), "--json", code=1)
    checks = {check["name"]: check for check in json.loads(finished.stdout)["checks"]}
    assert checks["install"]["detail"].endswith("with numpy<1.24 protobuf<3.21")
    assert checks["import"]["status"] == "passed"


@pytest.mark.slow
def test_what_which_prints_gives_a_working_import_with_an_old_pythons_own_pip(tmp_path):
    official = pypi_wheel("tensorflow==1.13.2", "manylinux1_x86_64", "3.6")
    manifest = {MANIFEST_NAME: manifest_json(release="1.13.2", python="3.6")}
    wheel = rewrite_wheel(
        official, tmp_path, local_version="cu122", extra_metadata=manifest, drop_manylinux=True
    )
    tf_refit("publish", "--wheel", record_test(wheel), "--to", tmp_path / "index", code=0)
    snapshot = machines.save(machines.linux(gpus=["7.5"], python="3.6.15"), tmp_path)
    answer = tf_refit("which", "--index", tmp_path / "index", "--snapshot", snapshot, code=0)

    environment = tmp_path / "env"
    subprocess.run([old_python("3.6"), "-m", "venv", environment], check=True)
    for line in (answer.stderr.partition("First run: ")[2].splitlines()[0], answer.stdout):
        program, *arguments = shlex.split(line)
        subprocess.run([environment / "bin" / program, *arguments], check=True)
    assert installed(environment, "tensorflow") == "1.13.2"
