import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from support.preflight import made_up_plan
from tfrefit.build.environment import ensure_environment
from tfrefit.build.own_python import python_repositories, write_python_repository
from tfrefit.build.plan import environment_of
from tfrefit.core.files import write_file
from tfrefit.dependencies.model import Replacement, Supply

NAME = "python_x86_64-unknown-linux-gnu"
VERSION = Version("{}.{}.{}".format(*sys.version_info))


def with_python(plan, path=sys.executable, **fields):
    python = replace(plan.recipe.python, path=str(path), version=VERSION)
    return replace(plan, recipe=replace(plan.recipe, python=python, build_packages=(), **fields))


@pytest.fixture
def plan(tmp_path):
    return with_python(made_up_plan(tmp_path), library_path=("/module/lib",))


def test_it_starts_with_no_variables_and_has_the_headers_but_none_of_the_users_packages(plan):
    ensure_environment(plan)
    write_python_repository(plan)
    folder = python_repositories(plan)[NAME]
    ask = "import importlib.util as u, os, sys\n"
    ask += "print(sys.prefix, os.environ['LD_LIBRARY_PATH'], u.find_spec('pytest'))"
    said = subprocess.check_output([folder / "bin" / "python3", "-c", ask], env={}, text=True)
    assert said.split() == [str(environment_of(plan.recipe)), "/module/lib", "None"]
    assert (folder / "include" / f"python3.{VERSION.minor}" / "Python.h").is_file()
    # The newest trees reach the headers through this toolchain.
    assert (
        'name = "py_cc_toolchain", actual = "//toolchains/py_cc_toolchain"'
        in (folder / "BUILD.bazel").read_text()
    )
    assert "//:python_headers" in (folder / "toolchains" / "py_cc_toolchain" / "BUILD.bazel").read_text()


def test_the_download_stays_where_ours_cannot_serve(plan, tmp_path):
    write_file(headless := tmp_path / "python", f"#!/bin/sh\necho {tmp_path}\n", executable=True)
    others = [
        with_python(plan, headless),
        with_python(plan, traits=()),
        replace(plan, remote_executor="grpc://localhost:1"),
        replace(plan, supply=Supply(replacements={NAME: Replacement(Path("mine"), "0")})),
    ]
    assert [NAME in python_repositories(each) for each in (plan, *others)] == [True] + [False] * 4
