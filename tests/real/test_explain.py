"""Failures made to happen with the real programs, then explained."""

import os
import subprocess
import sys

import pytest

from sandbox import parts
from support.logs import explain_text

KERNEL = "__global__ void k() {}"


def kind_of(directory, *command, env=None):
    done = subprocess.run(
        command,
        cwd=directory,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode != 0, done.stdout
    explanation = explain_text(done.stdout)
    return explanation.kind if explanation.recognised else done.stdout


@pytest.mark.parametrize(
    ("kind", "source", "flags"),
    [
        ("unsupported-architecture", KERNEL, ["-arch=sm_35"]),
        ("unsupported-architecture", KERNEL, ["-gencode=arch=compute_120,code=sm_120"]),
        ("cuda-too-old", KERNEL, ["-std=c++23"]),
        ("host-compiler-too-new", KERNEL, ["-E", "-o", "k.ii", "-Xcompiler=-U__GNUC__,-D__GNUC__=13"]),
        ("removed-api", "texture<float, 1> t;", []),
    ],
)
def test_nvcc(tmp_path, kind, source, flags):
    (tmp_path / "k.cu").write_text(source)
    tools = parts.cuda() / "bin"
    compiler = tools / "x86_64-conda-linux-gnu-g++"
    assert kind_of(tmp_path, tools / "nvcc", "-ccbin", compiler, "-c", "k.cu", *flags) == kind


@pytest.mark.parametrize(
    ("kind", "source", "flags"),
    [
        ("disk-full", "int x;", ["-S", "-o", "/dev/full"]),
        ("out-of-memory", "int x;", ["-wrapper", "sh,-c,kill -9 $$"]),
        ("missing-include", "uint64_t x;", []),
        ("cuda-file-missing", '#include "third_party/gpus/cuda/include/cusparse.h"', []),
        ("removed-api", "#include <cudnn.h>\ncudnnConvolutionFwdPreference_t p;", []),
    ],
)
def test_gcc(tmp_path, kind, source, flags):
    (tmp_path / "a.cc").write_text(source)
    includes = [f"-I{parts.cuda() / folder}" for folder in ("include", "targets/x86_64-linux/include")]
    assert kind_of(tmp_path, "g++", "-fdiagnostics-color=always", *includes, "-c", "a.cc", *flags) == kind


def test_tensorflows_search_for_cuda(tmp_path):
    scripts, prefix = parts.source_tree() / "third_party/gpus", parts.cuda()
    search = [sys.executable, "-B", scripts / "find_cuda_config.py", "cuda"]
    assert kind_of(tmp_path, *search, env={"TF_CUDA_PATHS": str(tmp_path)}) == "cuda-file-missing"
    check = [sys.executable, "-B", scripts / "check_cuda_libs.py", tmp_path / "libcudart.so.11.1", "False"]
    assert kind_of(tmp_path, *check) == "cuda-file-missing"
    (tmp_path / "nvvm/libdevice").mkdir(parents=True)
    (tmp_path / "nvvm/libdevice/libdevice.10.bc").touch()
    mixed = f"{tmp_path},{prefix},{prefix}/targets/x86_64-linux"
    assert kind_of(tmp_path, *search, env={"TF_CUDA_PATHS": mixed}) == "inconsistent-toolkit"


def test_python(tmp_path):
    assert kind_of(tmp_path, "/usr/bin/env", "python", env={"PATH": str(tmp_path)}) == "python-not-on-path"
    assert kind_of(parts.source_tree(), sys.executable, "-Bc", "import tensorflow") == "source-directory"
    assert kind_of(tmp_path, sys.executable, "-ISc", "import numpy") == "python-package-missing"


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/sh"])
def test_shells(tmp_path, shell):
    assert kind_of(tmp_path, shell, "-c", "patchelf", env={"PATH": str(tmp_path)}) == "patchelf-missing"
    crash = "ulimit -c 0; /bin/sh -c 'kill -ILL $$'; exit 1"
    assert kind_of(tmp_path, shell, "-c", crash) == "illegal-instruction"


@pytest.mark.parametrize(
    ("kind", "library", "version"),
    [("glibc-too-old", "libm.so.6", "GLIBC_2.99"), ("glibcxx-too-old", "libstdc++.so.6", "GLIBCXX_3.4.99")],
)
def test_the_loader(tmp_path, kind, library, version):
    (tmp_path / "future.c").write_text("int f(void) { return 1; }")
    (tmp_path / "user.c").write_text("int f(void); int g(void) { return f(); }")
    (tmp_path / "versions").write_text(f"{version} {{ global: f; }};")
    future = ["future.c", f"-Wl,--version-script=versions,-soname,{library}", "-o", "future.so"]
    for arguments in (future, ["user.c", "./future.so", "-o", "user.so"]):
        subprocess.run(["gcc", "-shared", "-fPIC", *arguments], cwd=tmp_path, check=True)
    assert kind_of(tmp_path, sys.executable, "-c", "import ctypes; ctypes.CDLL('./user.so')") == kind
