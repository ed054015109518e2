"""What a wheel of ours loads at import, with the real loader and small libraries in place of NVIDIA's."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from sandbox.store import conda_env
from support.cli import tf_refit
from support.indexes import manifest_json
from support.wheels import BUILD_INFO, CUDA_CONFIG, cuda_config, variables, write_wheel
from tfrefit.core.documents import parse_document
from tfrefit.machine.model import CudaToolkit
from tfrefit.wheel.correction import rewrite_wheel
from tfrefit.wheel.inspection import inspect_wheel
from tfrefit.wheel.manifest import MANIFEST_NAME, Manifest
from tfrefit.wheel.preloads import data_dir_of, preloads_for
from tfrefit.wheel.record import record_problems

PACKAGE = '''\
# A licence.
"""A docstring."""
from __future__ import print_function
import ctypes, os
library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcode.so"))
'''
# Links cuBLAS, as releases up to 1.13 do, and opens cuDNN on demand, as later ones do.
CODE = """
#include <dlfcn.h>
int compiled_cuda_version() { return 12020; }
int compiled_cudnn_version() { return 8900; }
int loaded_cudnn_version() { return dlopen("libcudnn.so.8", RTLD_NOW) ? 8900 : 0; }
"""
REPORT = """
import json, os, stand_in
assert stand_in.library.loaded_cudnn_version()
files = {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if ".so" in line}
print(json.dumps({os.path.basename(file): os.path.dirname(file) for file in files}))
"""


def library(path, *options, code=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [
        "gcc",
        "-shared",
        "-fPIC",
        "-x",
        "c",
        "-",
        "-x",
        "none",
        "-o",
        path,
        f"-Wl,-soname,{path.name}",
    ]
    subprocess.run([*command, "-Wl,--no-as-needed", *options], input=code, text=True, check=True)
    return path


class Builder:
    """A conda prefix, where NVIDIA's libraries lie beside a libstdc++ and a zlib, and a wheel built on it."""

    def __init__(self, scratch):
        self.scratch, self.root = scratch, scratch / "the 'cuda' prefix"
        self.lib = lib = self.root / "lib"
        (self.root / "nvvm" / "libdevice").mkdir(parents=True)
        system = [library(lib / "libstdc++.so.6"), library(lib / "libz.so.1")]
        library(lib / "libcudnn.so.8", *system, "-Wl,-rpath,$ORIGIN")
        library(lib / "libcudnn_cnn_infer.so.8", library(lib / "libcudnn_ops_infer.so.8"))
        library(lib / "libcublas.so.12", library(lib / "libcublasLt.so.12"))
        library(lib / "libcudart.so.12")
        self.cuda = CudaToolkit(str(self.root), Version("12.2"), "conda", "", "")
        named = [str(lib / name) for name in ("libcublas.so.12", "libcudart.so.12", "libcudnn.so.8")]
        self.manifest = replace(
            parse_document(manifest_json(capabilities=(), rehearsal=True).decode(), Manifest, "", ""),
            library_dirs=(str(lib),),
            preloads=preloads_for(named, self.cuda, "linux"),
            cuda_data_dir=data_dir_of(self.cuda),
        )

    def packed(self, *options, toolkit="", package="stand_in", links=("libcublas.so.12",)):
        linked = [*(self.lib / name for name in links), "-lstdc++", "-ldl", f"-Wl,-rpath-link,{self.lib}"]
        code = library(self.scratch / "libcode.so", *linked, *options, code=CODE)
        files = {
            "__init__.py": PACKAGE,
            "libcode.so": code.read_bytes(),
            BUILD_INFO: variables(is_cuda_build=True),
            CUDA_CONFIG: cuda_config(CUDA="12.2", CUDNN="8") + f'#define TF_CUDA_TOOLKIT_PATH "{toolkit}"\n',
        }
        tag = "py3-none-linux_x86_64"
        return write_wheel(self.scratch / "packed", files, name="stand_in", package=package, tag=tag)

    def wheel(self, *options, **choices):
        return rewrite_wheel(self.packed(*options, **choices), self.scratch / "out", manifest=self.manifest)

    def run(self, wheel, code=REPORT, python=sys.executable, **variables):
        site = self.scratch / "site"
        shutil.rmtree(site, ignore_errors=True)
        zipfile.ZipFile(wheel).extractall(site)
        return json.loads(subprocess.check_output([python, "-Bc", code], env=variables, cwd=site))


@pytest.fixture
def builder(tmp_path):
    return Builder(tmp_path)


def from_folder(mapped, folder):
    return {name for name, place in mapped.items() if place == str(folder)}


CUDNN = {"libcudnn.so.8", "libcudnn_cnn_infer.so.8", "libcudnn_ops_infer.so.8"}
CUDA = {"libcublas.so.12", "libcublasLt.so.12", "libcudart.so.12"}


def test_only_nvidias_libraries_come_from_the_prefix(builder):
    mapped = builder.run(builder.wheel())
    assert from_folder(mapped, builder.lib) == CUDA | CUDNN
    assert {"libz", "libstdc++"} <= {name.partition(".")[0] for name in mapped}


def test_the_users_path_wins_for_what_it_holds(builder, tmp_path):
    theirs = library(tmp_path / "theirs" / "libcublasLt.so.12").parent
    library(theirs / "libcudnn.so.8")
    mapped = builder.run(builder.wheel(), LD_LIBRARY_PATH=f"/absent::{theirs}")
    assert from_folder(mapped, theirs) == {"libcublasLt.so.12", "libcudnn.so.8"}
    assert from_folder(mapped, builder.lib) == (CUDA | CUDNN) - from_folder(mapped, theirs)


def test_a_cudnn_that_another_package_loaded_does_not_get_our_parts(builder, tmp_path):
    theirs = library(tmp_path / "torch" / "libcudnn.so.8")
    mapped = builder.run(builder.wheel(), f"import ctypes; ctypes.CDLL({str(theirs)!r}){REPORT}")
    assert from_folder(mapped, builder.lib) == CUDA


def test_it_serves_a_machine_whose_cuda_lies_elsewhere(builder, tmp_path):
    wheel, elsewhere = builder.wheel(), tmp_path / "elsewhere"
    builder.lib.rename(elsewhere)
    shutil.rmtree(builder.root)
    mapped = builder.run(wheel, f"{REPORT}assert 'XLA_FLAGS' not in os.environ", LD_LIBRARY_PATH=elsewhere)
    assert {"libcublas.so.12", "libcudnn.so.8"} <= from_folder(mapped, elsewhere)


def test_a_damaged_library_does_not_stop_the_import(builder):
    wheel = builder.wheel()
    (builder.lib / "libcudnn_ops_infer.so.8").write_text("damaged")
    assert from_folder(builder.run(wheel), builder.lib) == CUDA | {"libcudnn.so.8"}


@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_under_a_conda_python_the_code_gets_the_libstdcxx_that_it_would_have(builder, tags):
    prefix = conda_env("python-3.7", "python=3.7", "pip")
    options, python = ["-Wl,-rpath,$ORIGIN", f"-Wl,--{tags}-new-dtags"], prefix / "bin" / "python"

    def runtimes(wheel):
        mapped = builder.run(wheel, REPORT.replace("assert ", ""), python)
        return {name: folder for name, folder in mapped.items() if name.startswith("libstdc++")}

    untouched = runtimes(builder.packed(*options, links=()))
    assert [Path(folder).is_relative_to(prefix) for folder in untouched.values()] == [tags == "disable"]
    assert runtimes(builder.wheel(*options, links=())) == untouched


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "{ours}"),
        ("--xla_dump_to=/x", "{ours} --xla_dump_to=/x"),
        ("--xla_gpu_cuda_data_dir=/theirs", "--xla_gpu_cuda_data_dir=/theirs"),
        ("/a/file/of/flags", "/a/file/of/flags"),
    ],
)
def test_xla_is_told_of_libdevice_unless_the_user_has_spoken(builder, before, after):
    code = "import json, os, stand_in; print(json.dumps(os.environ.get('XLA_FLAGS')))"
    ours = f'--xla_gpu_cuda_data_dir="{builder.root}"'
    assert builder.run(builder.wheel(), code, XLA_FLAGS=before) == after.format(ours=ours)
    assert builder.run(builder.wheel(toolkit=builder.root), code, XLA_FLAGS=before) == before


def test_a_stub_is_never_loaded(builder):
    stub = library(builder.lib / "stubs" / "libnvidia-ml.so.1")
    assert preloads_for([str(stub)], builder.cuda, "linux") == ()


def test_debians_libdevice_is_named_by_the_folder_that_xla_can_use(builder, tmp_path):
    (tmp_path / "usr/lib/cuda/nvvm/libdevice").mkdir(parents=True)
    assert data_dir_of(replace(builder.cuda, root=f"{tmp_path}/usr")) == f"{tmp_path}/usr/lib/cuda"


def test_the_code_goes_beside_the_package_and_only_once(builder, tmp_path):
    wheel = builder.wheel(package="stand_in-2.14.1.data/purelib/stand_in_core")
    folders = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert folders == {"stand_in-2.14.1.data", "stand_in-2.14.1.dist-info"} and record_problems(wheel) == []
    assert (
        rewrite_wheel(wheel, tmp_path / "again", manifest=builder.manifest).read_bytes() == wheel.read_bytes()
    )


def test_inspect_shows_where_it_looks(builder):
    wheel = builder.wheel()
    assert set(inspect_wheel(wheel).needs.preloads) == {str(builder.lib / name) for name in CUDA | CUDNN}
    assert str(builder.lib) in tf_refit("inspect", "--wheel", wheel, env={"COLUMNS": "400"}, code=0).stdout


def test_doctor_looks_there_too(builder):
    def fails_at(wheel):
        finished = tf_refit("doctor", "--wheel", wheel, "--json", env={"LD_LIBRARY_PATH": ""})
        return json.loads(finished.stdout)["import_fails_at"]

    assert (fails_at(builder.packed()), fails_at(builder.wheel())) == ("libcublas.so.12", None)


def checks_of(wheel, code, library_path=""):
    variables = {"LD_LIBRARY_PATH": str(library_path), "CUDA_VISIBLE_DEVICES": ""}
    finished = tf_refit(
        "test", "--wheel", wheel, "--python", sys.executable, "--json", env=variables, code=code
    )
    return {check["name"]: check for check in json.loads(finished.stdout)["checks"]}


def test_the_test_ignores_the_users_path_until_it_is_needed_and_then_says_so(builder, tmp_path):
    wheel, copy = builder.wheel(), tmp_path / "copy"
    shutil.copytree(builder.lib, copy, ignore=shutil.ignore_patterns("libz*", "libstdc++*"))
    checks = checks_of(wheel, 0, copy)
    assert checks["clean environment"]["status"] == "passed"
    assert set(map(os.path.dirname, checks["CUDA libraries"]["detail"].splitlines())) == {str(builder.lib)}
    assert checks["libdevice"]["detail"] == f"{builder.root}/nvvm/libdevice"

    shutil.rmtree(builder.root)
    checks = checks_of(wheel, 0, copy)
    assert checks["clean environment"]["status"] == "not run"
    assert checks["clean environment"]["detail"] == f"import needed help: LD_LIBRARY_PATH={copy}"
    assert f"{copy}/libcudnn.so.8" in checks["CUDA libraries"]["detail"].splitlines()


def test_the_test_fails_where_an_installed_library_does_not_load(builder):
    wheel = builder.wheel()
    (builder.lib / "libcudnn_cnn_infer.so.8").write_text("damaged")
    checks = checks_of(wheel, 1)
    assert "libcudnn_cnn_infer.so.8 is installed" in checks["CUDA libraries"]["detail"]
    assert "clean environment" not in checks


def test_a_wheel_of_the_first_release_still_passes_with_help(builder, tmp_path):
    for name in ("libz.so.1", "libstdc++.so.6"):
        (builder.lib / name).unlink()
    manifest = manifest_json(capabilities=(), rehearsal=True, library_dirs=(str(builder.lib),))
    wheel = rewrite_wheel(builder.packed(), tmp_path / "out", extra_metadata={MANIFEST_NAME: manifest})
    detail = checks_of(wheel, 0)["clean environment"]["detail"]
    assert str(builder.lib) in detail and "packs it again" in detail
