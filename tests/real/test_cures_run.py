"""Cures, applied to small files of our own that have the same fault, and then run."""

import ast
import subprocess
import sys

import pytest

from support.downloads import write_tree
from tfrefit.patching.catalogue import shipped_cures

STUB = """
#include <dlfcn.h>
static void* GetDsoHandle() { return dlopen("libabsent-runtime.so", RTLD_NOW); }
template <typename T> T LoadSymbol(const char* name) {
  void* symbol = nullptr;
  symbol = dlsym(GetDsoHandle(), name);
  return reinterpret_cast<T>(symbol);
}
extern "C" int registers() {
  static auto real = LoadSymbol<int (*)()>("registers");
  return real ? real() : 0;
}
"""


def edit_of(name):
    [edit] = shipped_cures()[name][1].edits
    return edit


def test_a_stub_without_its_library_does_not_call_itself(tmp_path):
    def exit_code(source):
        library = tmp_path / "stub.so"
        command = ["g++", "-O0", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        call = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).registers())"
        return subprocess.run([sys.executable, "-c", call, library], cwd=tmp_path).returncode

    edit = edit_of("cudart-stub-recursion")
    assert exit_code(STUB) < 0
    assert exit_code(STUB.replace(edit.find, edit.replace)) == 0


@pytest.mark.parametrize(("offered", "added"), [("-flatstaticmethod", ["-flatstaticmethod"]), ("-O", [])])
def test_only_a_swig_that_has_the_option_is_asked_for_flat_names(tmp_path, offered, added):
    swig = f'#!/bin/sh\nif [ "$2" = -help ]; then echo " {offered} - Help"; else printf "%s\\n" "$@"; fi\n'
    tools = write_tree(tmp_path / "my tools", {"swig": swig})
    (tools / "swig").chmod(0o755)
    rule = ast.literal_eval(edit_of("system-swig-static-methods").replace)
    command = "$".join(part.replace("$@", "wrapper") for part in rule.split("$$"))
    variables = {"PATH": f"{tools}:/usr/bin:/bin"}
    subprocess.run(["bash", "-euo", "pipefail", "-c", command], cwd=tmp_path, env=variables, check=True)
    given = subprocess.check_output(["sh", "wrapper", "-c++", "a b.i"], cwd=tmp_path, text=True)
    assert given.splitlines() == [*added, "-c++", "a b.i"]
