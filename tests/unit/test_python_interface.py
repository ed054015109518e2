"""The names of docs/python.md. tests/real/test_python_example.py runs its example."""

import re
import subprocess
import sys

import pytest

import tfrefit
from support import machines
from support.cli import CHECKOUT


def test_the_page_lists_exactly_the_names_that_can_be_imported():
    listed = re.findall(r"(?m)^\| `(\w+)", (CHECKOUT / "docs" / "python.md").read_text())
    assert sorted(listed) == tfrefit.__all__ and all(getattr(tfrefit, name) for name in listed)
    with pytest.raises(AttributeError):
        tfrefit.no_such_name  # noqa: B018


def test_importing_the_package_imports_none_of_it():
    code = "import sys, tfrefit; print([name for name in sys.modules if name.startswith('tfrefit.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_machine_is_diagnosed(tmp_path):
    settings = tfrefit.load_settings({"snapshot": str(machines.save(machines.linux(), tmp_path))})
    assert tfrefit.diagnose(settings, tensorflow="2.15.0").healthy
    sick = tfrefit.diagnose(settings, tensorflow="2.14.1")
    assert not sick.healthy and sick.findings and sick.remedies
