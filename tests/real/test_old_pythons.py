"""Environments for Pythons whose own pip is too old for today's wheels."""

import json
import subprocess

import pytest
from packaging.version import Version

from sandbox.store import conda_env, pypi_wheel
from support.cli import tf_refit
from tfrefit.core.environments import create_environment, download_packages, install, interpreter_of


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
