"""A test that pytest passes over fails nothing."""

import re
import subprocess
import sys

from support.cli import CHECKOUT


def test_every_test_in_the_tree_is_collected():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--collect-only",
        "--quiet",
        "-m",
        "",
        "-p",
        "no:cacheprovider",
    ]
    listed = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert listed.returncode == 0, listed.stdout
    collected = set(re.findall(r"(?m)^(\S+\.py)::(?:\w+::)*(\w+)", listed.stdout))
    written = [
        (file.relative_to(CHECKOUT).as_posix(), name)
        for file in (CHECKOUT / "tests").rglob("*.py")
        for name in re.findall(r"(?m)^(?:    )?def (test_\w+)", file.read_text(encoding="utf-8"))
        if file.parent.name != "support"
    ]
    assert len(written) > 500
    assert set(written) - collected == set()
    assert {test for test in collected if written.count(test) > 1} == set(), "one hides its namesake"
