"""The real GCC, started through configs/precompile.py, on headers of our own."""

import json
import re
import subprocess
import sys

import pytest

from support.downloads import write_tree
from tfrefit.core.data import CONFIGS

BIG = """#pragma once
#include <vector>
#ifdef WIDE
inline int width() { return 8; }
#else
inline int width() { return WIDTH; }
#endif
"""
MAIN = '#include "big.h"\nint main() { return width() + EXTRA; }\n'


@pytest.fixture
def run(tmp_path):
    """Compiles and runs a program. Gives its exit code, or else the compiler's message."""
    table = {"sources": "", "most_gib": 1, "switches": {}, "groups": [["big.h"]]}
    write_tree(tmp_path, {"include/big.h": BIG, "store/table.json": json.dumps(table)})
    start = f"{sys.executable} -I -S {CONFIGS}/precompile.py {tmp_path}/store/table.json"
    write_tree(
        tmp_path, {"wrapper": f'#!/bin/sh\ncase $1 in */cc1plus) exec {start} "$@";; esac\nexec "$@"\n'}
    )
    (tmp_path / "wrapper").chmod(0o755)

    def run(source, *options):
        (tmp_path / "a.cc").write_text(source)
        command = [
            "g++",
            "-wrapper",
            "./wrapper",
            "-Iinclude",
            "-MD",
            "-MF",
            "a.d",
            *options,
            "a.cc",
            "-o",
            "a",
        ]
        compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        run.said = compiled.stderr
        return compiled.stderr if compiled.returncode else subprocess.run(tmp_path / "a").returncode

    return run


def made(tmp_path):
    return len(list(tmp_path.glob("store/*.gch")))


def test_one_result_serves_files_whose_other_macros_differ_and_bazel_still_gets_each_header(run, tmp_path):
    assert [run(MAIN, "-DWIDTH=2", f"-DEXTRA={extra}") for extra in (10, 20)] == [12, 22]
    assert made(tmp_path) == 1
    listed = (tmp_path / "a.d").read_text()
    assert "include/big.h" in listed and "store" not in listed
    assert run(MAIN, "-DWIDTH=2", "-DEXTRA=0", "-H") == 2 and re.search(r"(?m)^! .*\.gch$", run.said)


def test_another_macro_option_or_text_of_the_header_never_gets_the_old_result(run, tmp_path):
    assert [run(MAIN, "-DEXTRA=0", option) for option in ("-DWIDTH=2", "-DWIDTH=3", "-DWIDE")] == [2, 3, 8]
    (tmp_path / "include/big.h").write_text(BIG.replace("return 8", "return 9"))
    assert (run(MAIN, "-DEXTRA=0", "-DWIDE"), made(tmp_path)) == (9, 4)


@pytest.mark.parametrize("first", ["#define WIDE\n", "#undef WIDTH\n#define WIDTH 8\n"])
def test_a_file_that_steers_the_header_before_it_includes_it_gets_what_it_asked_for(run, first):
    assert run(first + MAIN, "-DWIDTH=2", "-DEXTRA=0") == 8


def test_a_file_that_does_not_include_the_header_does_not_get_it(run, tmp_path):
    assert "was not declared" in run("int main() { return width(); }", "-DWIDTH=2")
    assert made(tmp_path) == 0


def test_an_error_is_gccs_own_and_a_damaged_result_is_no_error(run, tmp_path):
    assert run(MAIN, "-DWIDTH=2").count("was not declared") == 1
    next(tmp_path.glob("store/*.gch")).write_text("damaged")
    assert run(MAIN, "-DWIDTH=2", "-DEXTRA=0") == 2
