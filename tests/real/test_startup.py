"""What a wheel of ours loads, with the real loader and small libraries in place of NVIDIA's."""

import json
import os
import re
import shutil
import stat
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
from tfrefit.wheel.manifest import MANIFEST_NAME, Manifest, manifest_inside
from tfrefit.wheel.preloads import data_dir_of, preloads_for
from tfrefit.wheel.record import record_problems
from tfrefit.wheel.run_paths import file_behind
from tfrefit.wheel.shipped.startup import DESCRIPTOR, LINKS, Trust

PACKAGE = '''\
# A licence.
"""A docstring."""
from __future__ import print_function
import ctypes, os
library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcode.so"))
'''
# Links cuBLAS, as releases up to 1.13 do, and opens the others on demand, as later ones do.
CODE = """
#include <dlfcn.h>
int compiled_cuda_version() { return 12020; }
int compiled_cudnn_version() { return 8900; }
int open_library(const char *name) { return dlopen(name, RTLD_NOW) != 0; }
int loaded_cudnn_version() {
  int (*version)() = open_library("libcudnn.so.8") ? dlsym(dlopen("libcudnn.so.8", RTLD_NOW), "version") : 0;
  return version ? version() : 0;
}
"""
FRONT = """
#include <dlfcn.h>
int version() {
  dlopen("libcudnn_ops_infer.so.8", RTLD_NOW);
  dlopen("libcudnn_cnn_infer.so.8", RTLD_NOW);
  return 8900;
}
"""
MAPPED = """
files = {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if ".so" in line}
print(json.dumps({os.path.basename(file): os.path.dirname(file) for file in files}))
"""
IMPORT = "\nimport json, os, stand_in\n"
USE = 'stand_in.library.loaded_cudnn_version(), stand_in.library.open_library(b"libcudart.so.12")'
REPORT = IMPORT + USE + MAPPED
BESIDE = "-Wl,-rpath,$ORIGIN:$ORIGIN/../../../lib"
STRANGER = 54321  # No account has this number.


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
        self.site, self.temporary = scratch / "site", scratch / "tmp"
        self.temporary.mkdir()
        self.lib = lib = self.root / "lib"
        (self.root / "nvvm" / "libdevice").mkdir(parents=True)
        system = [library(lib / "libstdc++.so.6"), library(lib / "libz.so.1")]
        library(lib / "libcudnn.so.8", *system, BESIDE, "-ldl", code=FRONT)
        library(lib / "libcudnn_cnn_infer.so.8", library(lib / "libcudnn_ops_infer.so.8"))
        library(lib / "libcublas.so.12", library(lib / "libcublasLt.so.12"), BESIDE)
        library(lib / "libcudart.so.12")
        self.cuda = CudaToolkit(str(self.root), Version("12.2"), "conda", "", "")

    @property
    def manifest(self):
        named = [str(self.lib / name) for name in ("libcublas.so.12", "libcudart.so.12", "libcudnn.so.8")]
        return replace(
            parse_document(manifest_json(capabilities=(), rehearsal=True).decode(), Manifest, "", ""),
            cudnn=Version("8.9"),
            library_dirs=(str(self.lib),),
            preloads=preloads_for(named, self.cuda, "linux"),
            cuda_data_dir=data_dir_of(self.cuda),
        )

    def pip_installs(self, package, version, folder, name):
        (self.site / f"{package}-{version}.dist-info").mkdir(parents=True)
        return library(self.site / "nvidia" / folder / "lib" / name).parent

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
        zipfile.ZipFile(wheel).extractall(self.site)
        variables = {"TMPDIR": self.temporary} | variables
        finished = subprocess.run([python, "-Bc", code], env=variables, cwd=self.site, capture_output=True)
        self.said = finished.stderr.decode()
        assert finished.returncode == 0, self.said
        return json.loads(finished.stdout)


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


def test_the_import_loads_only_what_the_binaries_link(builder):
    linked = from_folder(builder.run(builder.wheel(), IMPORT + MAPPED), builder.lib)
    assert linked == {"libcublas.so.12", "libcublasLt.so.12"}
    assert from_folder(builder.run(builder.wheel(links=()), IMPORT + MAPPED), builder.lib) == set()


@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_the_users_path_wins_for_what_it_holds(builder, tmp_path, tags):
    theirs = library(tmp_path / "theirs" / "libcublasLt.so.12").parent
    library(theirs / "libcudart.so.12")
    wheel = builder.wheel("-Wl,-rpath,$ORIGIN", f"-Wl,--{tags}-new-dtags")
    mapped = builder.run(wheel, LD_LIBRARY_PATH=f"/absent::{theirs}")
    assert from_folder(mapped, theirs) == {"libcublasLt.so.12", "libcudart.so.12"}
    assert from_folder(mapped, builder.lib) == (CUDA | CUDNN) - from_folder(mapped, theirs)


def test_a_cudnn_that_another_package_loaded_does_not_get_our_parts(builder, tmp_path):
    theirs = library(tmp_path / "torch" / "libcudnn.so.8", BESIDE, "-ldl", code=FRONT)
    mapped = builder.run(builder.wheel(), f"import ctypes; ctypes.CDLL({str(theirs)!r}){REPORT}")
    assert from_folder(mapped, builder.lib) == CUDA


@pytest.mark.parametrize(
    ("package", "version", "is_taken"),
    [
        ("nvidia_cuda_runtime_cu12", "12.8.90", True),
        ("nvidia_cuda_runtime_cu12", "12.2.53", True),
        ("nvidia_cuda_runtime_cu12", "12.1.105", False),
        ("nvidia_cuda_runtime_cu11", "11.8.89", False),
    ],
)
def test_pips_copy_is_taken_unless_it_is_older(builder, package, version, is_taken):
    """PyTorch needs its own, and TensorFlow opens the runtime during its import."""
    pips = builder.pip_installs(package, version, "cuda_runtime", "libcudart.so.12")
    assert builder.run(builder.wheel())["libcudart.so.12"] == str(pips if is_taken else builder.lib)


def test_pips_older_copies_serve_where_the_builds_are_gone(builder):
    wheel = builder.wheel(links=())
    pips = builder.pip_installs("nvidia_cudnn_cu12", "8.8.1.3", "cudnn", "libcudnn.so.8")
    assert builder.run(wheel)["libcudnn.so.8"] == str(builder.lib)
    shutil.rmtree(builder.root)
    assert builder.run(wheel)["libcudnn.so.8"] == str(pips)


def test_what_a_library_without_a_run_path_needs_is_loaded_for_it(builder):
    library(builder.lib / "libcublas.so.12", builder.lib / "libcublasLt.so.12")
    library(builder.lib / "libcudnn.so.8", "-ldl", code=FRONT)
    wheel = builder.wheel("-Wl,-rpath,$ORIGIN", "-Wl,--enable-new-dtags")
    assert from_folder(builder.run(wheel), builder.lib) == CUDA | CUDNN


def test_what_a_library_takes_from_a_neighbouring_folder_is_offered_too(builder):
    """NVIDIA's pip packages each have their own."""
    linker = library(builder.root / "nvjitlink" / "libnvJitLink.so.12")
    library(builder.lib / "libcudart.so.12", linker, "-Wl,-rpath,$ORIGIN:$ORIGIN/../nvjitlink")
    assert builder.run(builder.wheel())[linker.name] == str(linker.parent)


def test_a_library_that_is_named_by_its_bare_link_brings_its_companions(builder):
    (link := builder.lib / "libcudnn.so").symlink_to("libcudnn.so.8")
    assert set(map(os.path.basename, preloads_for([str(link)], builder.cuda, "linux"))) == CUDNN


def test_cudnn_finds_nvrtc_by_its_bare_name(builder):
    (builder.lib / "libnvrtc.so").symlink_to(library(builder.lib / "libnvrtc.so.12").name)
    code = f'{IMPORT}assert stand_in.library.open_library(b"libnvrtc.so"){MAPPED}'
    assert builder.run(builder.wheel(), code)["libnvrtc.so.12"] == str(builder.lib)


def test_all_is_loaded_at_once_where_the_descriptor_is_taken(builder):
    code = f"import os; os.dup2(0, {DESCRIPTOR}){IMPORT}{MAPPED}"
    mapped = builder.run(builder.wheel(), code)
    assert from_folder(mapped, builder.lib) == CUDA | CUDNN


def test_a_child_that_outlives_its_parent_still_finds_them(builder):
    code = f"{IMPORT}read, write = os.pipe()\nif os.fork(): exit()\nos.close(write), os.read(read, 1)\n"
    assert from_folder(builder.run(builder.wheel(), code + USE + MAPPED), builder.lib) == CUDA | CUDNN


def test_imports_share_one_folder_of_links_and_mend_it(builder):
    wheel = builder.wheel()
    builder.run(wheel)
    next(builder.temporary.rglob("libcudart.so.12")).unlink()
    assert from_folder(builder.run(wheel), builder.lib) == CUDA | CUDNN
    assert len(list(builder.temporary.iterdir())) == 1


def test_a_librarys_relative_run_path_does_not_lead_into_the_temporary_folder(builder):
    wheel = builder.wheel()
    builder.run(wheel)
    links = next(builder.temporary.rglob("libcudart.so.12")).parent
    [private] = builder.temporary.iterdir()
    assert (links / "../../../../../../lib").resolve().is_relative_to(private)
    assert private.stat().st_mode & 0o077 == 0


def test_a_folder_of_links_that_others_can_write_is_not_used(builder):
    wheel = builder.wheel()
    builder.run(wheel)
    link = next(builder.temporary.rglob("libcudart.so.12"))
    link.unlink()
    library(link)
    next(builder.temporary.iterdir()).chmod(0o777)
    assert builder.run(wheel)["libcudart.so.12"] == str(builder.lib)


def open_folder(builder):
    builder.lib.chmod(0o777)


def open_parent(builder):
    builder.root.chmod(0o777)


def open_file(builder):
    (builder.lib / "libcudart.so.12").chmod(0o666)


def link_into_open_folder(builder):
    target = library(builder.scratch / "open" / "libcudart.so.12")
    target.parent.chmod(0o777)
    (builder.lib / target.name).unlink()
    (builder.lib / target.name).symlink_to(f"../../open/{target.name}")


@pytest.mark.parametrize("change", [open_folder, open_parent, open_file, link_into_open_folder])
def test_nothing_is_loaded_that_another_account_can_change(builder, change):
    wheel = builder.wheel(links=())
    change(builder)
    assert "libcudart.so.12" not in builder.run(wheel)
    assert "another account can change it" in builder.said and "LD_LIBRARY_PATH" in builder.said
    assert "libcudart.so.12" in builder.run(wheel, LD_LIBRARY_PATH=builder.lib) and not builder.said


@pytest.mark.parametrize(
    ("owner", "group", "mode", "is_trusted"),
    [
        (STRANGER, 0, 0o755, False),
        (STRANGER, 0, 0o1777, False),
        (0, STRANGER, 0o775, False),
        (0, STRANGER, 0o755, True),
        (0, 0, 0o775, True),
        (0, 0, 0o1777, True),
    ],
)
def test_a_folders_owner_and_group_count(builder, monkeypatch, owner, group, mode, is_trusted):
    """Only root could give a folder away, so its status stands in."""
    real, status = os.lstat, os.stat_result((stat.S_IFDIR | mode, 0, 0, 1, owner, group, 0, 0, 0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", lambda path: status if path == str(builder.root) else real(path))
        assert Trust([]).allows(str(builder.lib / "libcudart.so.12")) is is_trusted


def test_xla_is_not_sent_to_a_ptxas_that_another_account_can_change(builder):
    library(builder.root / "bin" / "ptxas").chmod(0o777)
    assert builder.run(builder.wheel(), IMPORT + "print(json.dumps(os.environ.get('XLA_FLAGS')))") is None


def test_a_half_copied_library_is_passed_over(builder):
    runtime = library(builder.lib / "libcudart.so.12", code="char data[1 << 20] = {1};")
    wheel = builder.wheel()
    os.truncate(runtime, runtime.stat().st_size // 2)
    assert from_folder(builder.run(wheel), builder.lib) == (CUDA | CUDNN) - {runtime.name}


def test_no_folder_of_the_builder_stays_in_a_binary(builder):
    wheel = builder.wheel(f"-Wl,-rpath,{builder.lib}:$ORIGIN/..:../local_config_cuda/cuda/lib64")
    [binary] = inspect_wheel(wheel).evidence.binaries
    assert binary.run_paths == (LINKS, "$ORIGIN/..")
    assert builder.root.name.encode() not in zipfile.ZipFile(wheel).read(binary.path)
    assert from_folder(builder.run(wheel), builder.lib) == CUDA | CUDNN


def test_a_compilers_libstdcxx_still_serves_where_the_systems_is_too_old(builder, tmp_path):
    (script := tmp_path / "versions").write_text("GLIBCXX_3.4.99 { global: newest; };")
    runtime = tmp_path / "gcc" / "libstdc++.so.6"
    library(runtime, f"-Wl,--version-script={script}", code="void newest() {}")
    (user := tmp_path / "user.c").write_text("void newest(); void use() { newest(); }")
    wheel = builder.wheel(user, f"-Wl,-rpath,{runtime.parent}", links=(runtime,))
    assert inspect_wheel(wheel).evidence.binaries[0].run_paths == (LINKS,)
    assert builder.run(wheel)["libstdc++.so.6"] == str(runtime.parent)
    assert manifest_inside(wheel).glibcxx == Version("3.4.99")


def test_the_manifests_glibc_is_what_the_binaries_need(builder, tmp_path):
    packed = builder.packed()
    manifest = replace(builder.manifest, glibc=Version("2.99"))
    library_file = zipfile.ZipFile(packed).extract("stand_in/libcode.so", tmp_path)
    listed = subprocess.check_output(["readelf", "-V", library_file], text=True)
    needed = max(map(Version, re.findall(r"GLIBC_([0-9.]+)", listed)))
    assert manifest_inside(rewrite_wheel(packed, tmp_path / "out", manifest=manifest)).glibc == needed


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
        mapped = builder.run(wheel, REPORT, python)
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


def test_doctor_knows_that_it_shuns_what_another_account_can_change(builder):
    wheel = builder.wheel()
    open_parent(builder)
    found = json.loads(tf_refit("doctor", "--wheel", wheel, "--json", env={"LD_LIBRARY_PATH": ""}).stdout)
    assert found["import_fails_at"] == "libcublas.so.12"
    assert any("another account can change" in finding["text"] for finding in found["findings"])


def test_a_file_that_was_loaded_through_a_link_is_known_by_its_own_path(builder):
    builder.run(builder.wheel(), LD_DEBUG="libs")
    [traced] = re.findall(r"calling init: (.*libcudart.*)", builder.said)
    assert file_behind(traced, builder.temporary) == str(builder.lib / "libcudart.so.12") != traced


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
