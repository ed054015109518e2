import sys
from types import SimpleNamespace

import pytest

from support.downloads import write_tree
from support.preflight import made_up_plan
from tfrefit.core.checks import Status
from tfrefit.preflight import imports

ROOT = "tensorflow/python/__init__.py"


def found(tree, files):
    return set(imports.outside_imports(write_tree(tree, files), ["tensorflow.python"]))


def test_the_trees_own_modules_and_their_packages_are_followed(tmp_path):
    files = {
        ROOT: "from tensorflow.python.ops import math",
        "tensorflow/__init__.py": "import replaced_by_the_build",
        "tensorflow/python/ops/__init__.py": "import of_package",
        "tensorflow/python/ops/math.py": "import tensorflow.python\nfrom of_module.part import name",
        "tensorflow/python/ops/unused.py": "import never",
    }
    assert found(tmp_path, files) == {"of_package", "of_module"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("try:\n  import a\nexcept ImportError:\n  pass\ndef f():\n  import b\nif 0:\n  import c", set()),
        ("import a\ndef f():\n  pass\nimport b\nclass C:\n  pass", {"a", "b"}),
        ('import a\nX = """\nimport example\ndef f():\n"""\n', {"a"}),
        ("import a\nprint 'of Python 2'", set()),
    ],
)
def test_only_what_a_file_always_imports_counts(tmp_path, text, expected):
    assert found(tmp_path, {ROOT: text}) == expected


def test_a_package_must_be_in_the_builds_python_or_among_bazels_dependencies(tmp_path, monkeypatch):
    monkeypatch.setattr(imports, "places_of", lambda _: SimpleNamespace(python=sys.executable))
    plan = made_up_plan(tmp_path)
    write_tree(plan.workspace, {ROOT: "import os, pytest, of_bazel, of_nobody"})
    write_tree(plan.output_base, {"external/pypi_x/site-packages/of_bazel/__init__.py": ""})
    assert imports.check_imports(plan).status is Status.NOT_RUN
    write_tree(plan.workspace, {"tensorflow/BUILD": "gen_api_init_files()"})
    check = imports.check_imports(plan)
    assert check.status is Status.FAILED and "with --build-package of_nobody, or" in check.detail
    write_tree(plan.output_base, {"external/of_nobody_archive/__init__.py": ""})
    assert imports.check_imports(plan).status is Status.PASSED
