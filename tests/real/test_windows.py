"""tf-refit under a real Windows CPython, in Wine. NVIDIA's installers do not run there, so a full toolkit
is empty files in the installer's layout; the wheels, and the nvcc.exe among them, are real."""

import json
import re
import shutil
import zipfile
from pathlib import PureWindowsPath

import pytest
from packaging.version import Version

from sandbox import parts
from sandbox.store import pypi_wheel
from support import machines
from support.cli import tf_refit
from support.downloads import source_files, tar_bytes
from support.indexes import manifest_json
from support.plans import plan, rc, variables_of
from support.wheels import BUILD_INFO, variables, write_wheel
from support.wine import started_wine, windows_env, windows_packages, windows_path
from tfrefit.core.documents import parse_document
from tfrefit.core.process import pasteable
from tfrefit.machine.model import CudaToolkit
from tfrefit.wheel.correction import rewrite_wheel
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.preloads import preloads_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wine")]

CUDA_10_1 = machines.default_root("windows", "10.1")
CUDNN_9 = "C:\\Program Files\\NVIDIA\\CUDNN\\v9.1"
# In another letter case and with a trailing slash, as people set them.
SET_UP = {"path": [CUDA_10_1.upper() + "\\BIN\\"], "env": {"CUDA_PAT": CUDA_10_1, "DEPLOY_TOKEN": "hunter2"}}


def old_python():
    return windows_env("windows-python-3.6", "python=3.6") / "python.exe"


def unactivated_python():
    """Its OpenSSL and SQLite lie in Library/bin, which only activation puts on PATH."""
    return windows_path(windows_env("windows-python-3.7", "python=3.7") / "python.exe")


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with started_wine(tmp_path_factory.mktemp("wine")) as started:
        installed = machines.windows(cuda="10.1", cudnn="7.5.0", compilers=["msvc 19.16.27023", "msvc 19.0"])
        machines.add_cudnn(installed, "7.6.5", "C:\\tools\\cudnn-10.0-windows10-x64-v7.6.5.32\\cuda")
        installed["files"] |= {
            f"{CUDNN_9}\\bin\\12.4\\cudnn64_9.dll": None,
            f"{CUDNN_9}\\lib\\12.4\\x64\\cudnn.lib": None,
            f"{CUDNN_9}\\include\\12.4\\cudnn.h": None,
            f"{CUDNN_9}\\include\\12.4\\cudnn_version.h": "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1",
        }
        installed["files"] |= {
            f"C:\\msys64\\usr\\bin\\{name}.exe": None for name in ("git", "patch", "unzip")
        }
        machines.remove(installed, "System32")
        machines.write_to_disk(installed, "C:", started.here)
        yield started


LOADED = """
import ctypes, os, sys
os.environ["USERPROFILE"] = sys.argv[1]
import stand_in
kernel, path = ctypes.WinDLL("kernel32"), ctypes.create_unicode_buffer(999)
assert not kernel.GetModuleHandleW("cudnn64_8.dll")
kernel.LoadLibraryW.restype = ctypes.c_void_p
for name in ("cudnn64_8.dll", "cudnn_ops_infer64_8.dll"):
    module = kernel.LoadLibraryW(name)
    kernel.GetModuleFileNameW(ctypes.c_void_p(module), path, 999)
    print(path.value if module else "none")
"""


def test_a_wheel_of_ours_finds_its_dlls_unless_path_has_others(wine, tmp_path):
    """Copies of a real DLL stand in for cuDNN's."""
    for name in ("built for/cudnn64_8.dll", "built for/cudnn_ops_infer64_8.dll", "theirs/cudnn64_8.dll"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(wine.python.with_name("zlib.dll"), tmp_path / name)
    cuda = CudaToolkit("", Version("11.2"), "standard", "", "")
    preloads = tuple(
        map(windows_path, preloads_for([f"{tmp_path}/built for/cudnn64_8.dll"], cuda, "windows"))
    )
    manifest = parse_document(manifest_json(os="windows", preloads=preloads).decode(), Manifest, "", "")
    files = {"__init__.py": "", BUILD_INFO: variables(is_cuda_build=True)}
    packed = write_wheel(tmp_path, files, package="stand_in", tag="py3-none-win_amd64")
    zipfile.ZipFile(rewrite_wheel(packed, tmp_path / "out", manifest=manifest)).extractall(tmp_path / "site")

    def loaded(*path, profile=tmp_path):
        site = {"PYTHONPATH": windows_path(tmp_path / "site")}
        return wine.run(
            wine.python, "-c", LOADED, windows_path(profile), path=path, env=site
        ).stdout.splitlines()

    assert loaded() == list(preloads)
    assert loaded(profile=tmp_path / "theirs")[-2:] == ["none", "none"]
    theirs = windows_path(tmp_path / "theirs")
    assert loaded(theirs) == [f"{theirs}\\cudnn64_8.dll", preloads[1]]


def test_detect_finds_the_installers_layouts(wine, tmp_path):
    saved = tmp_path / "saved é.json"
    found = json.loads(
        wine.tf_refit("detect", "--json", "--save", windows_path(saved), code=0, **SET_UP).stdout
    )

    assert (found["os"], found["arch"], found["python"]["version"][:4]) == ("windows", "x86_64", "3.11")
    assert found["can_build"] and found["chosen"]["cuda"]["version"] == "10.1"
    assert found["chosen"]["cudnn"]["root"].lower() == CUDA_10_1.lower()
    assert [(one["version"], one["built_for_cuda"], one["lacks"]) for one in found["cudnns"]] == [
        ("7.5.0", None, []),
        ("9.1", "12.4", []),
        ("7.6.5", "10.0", []),
    ]
    assert [compiler["version"] for compiler in found["compilers"]] == ["19.16.27023", "19.0"]
    assert found["msys2_bash"] == "C:\\msys64\\usr\\bin\\bash.exe"
    assert found["env"]["CUDA_PAT"] == CUDA_10_1 and "hunter2" not in saved.read_text()
    assert "sse4_2" in found["cpu_flags"] and found["memory_bytes"] > 1 << 30
    assert json.loads(tf_refit("detect", "--json", "--snapshot", saved, code=0).stdout) == found


def test_detect_runs_the_real_nvcc_of_nvidias_wheels(wine):
    packages = windows_packages("3.11", "nvidia-cuda-nvcc==13.0.88", "nvidia-cuda-runtime==13.0.96")
    finished = wine.tf_refit(
        "detect", "--json", "--cuda", windows_path(packages), "--save", "C:\\pip.json", code=1
    )

    cuda = json.loads(finished.stdout)["chosen"]["cuda"]
    assert (cuda["version"], cuda["layout"]) == ("13.0", "pip")
    assert cuda["libraries"]["cudart"].endswith("cudart64_13.dll")
    assert cuda["lacks"][0].startswith("cuBLAS")
    assert (
        "release 13.0, V13.0.88" in json.loads((wine.drive_c / "pip.json").read_text())["files"][cuda["nvcc"]]
    )


def test_the_exported_collector_runs_on_an_old_windows_python(wine, tmp_path):
    wine.tf_refit("detect", "--collector", "C:\\collector.py", code=0)
    finished = wine.run(
        old_python(), "C:\\collector.py", "--save", windows_path(tmp_path / "old.json"), **SET_UP
    )
    assert finished.returncode == 0, finished.stderr

    found = json.loads(tf_refit("detect", "--json", "--snapshot", tmp_path / "old.json", code=0).stdout)
    assert found["can_build"] and found["python"]["version"].startswith("3.6")


def test_doctor_names_the_dll_that_the_real_import_misses(wine):
    installed = windows_packages("3.6", "tensorflow-gpu==1.5.0", "numpy==1.16.6", dependencies=False)
    system = wine.drive_c / "windows" / "system32"
    for missing in ("nvcuda.dll", "cudart64_90.dll", "cudnn64_7.dll"):
        real = wine.run(old_python(), "-c", "import tensorflow", env={"PYTHONPATH": windows_path(installed)})
        assert re.search(r"ImportError: Could not find '(.*?)'", real.stderr)[1] == missing

        flags = ["--json", "--python", windows_path(old_python())]
        diagnosis = json.loads(wine.tf_refit("doctor", *flags, code=1, packages=[installed]).stdout)
        assert diagnosis["import_fails_at"] == missing
        # Any DLL that loads gets TensorFlow's check to the next name.
        shutil.copy(old_python().with_name("vcruntime140.dll"), system / missing)
    for planted in ("nvcuda.dll", "cudart64_90.dll", "cudnn64_7.dll"):
        (system / planted).unlink()


def test_doctor_holds_an_official_release_against_the_machine(wine):
    finished = wine.tf_refit("doctor", "--tensorflow", "1.13.1", code=1, **SET_UP)
    assert "cudart64_100.dll" in finished.stdout and "CUDA 10.1" in finished.stdout
    assert "CUDA_PAT" in finished.stdout


def test_inspect_reads_a_real_wheel_as_it_does_on_linux(wine):
    wheel = pypi_wheel("tensorflow-gpu==1.5.0", "win_amd64", "3.6")
    here = json.loads(tf_refit("inspect", "--json", "--wheel", wheel, code=0).stdout)
    there = json.loads(wine.tf_refit("inspect", "--json", "--wheel", windows_path(wheel), code=0).stdout)
    assert here == there and there["sass"] == ["3.0", "3.5", "5.2"]


def test_cmd_gives_a_program_the_words_that_we_print(wine):
    """Less a %, since Wine's cmd keeps the ^ that guards it."""
    words = ["numpy<2", "a&b", "6.1,8.6", "C:\\Program Files (x86)\\", 'say "so"', "a^b", ""]
    command = [windows_path(wine.python), "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words]
    typed = f"{pasteable(command, windows=True)}\r\n"
    assert json.dumps(words) in wine.run("cmd", stdin=typed).stdout


def configure_flags(bazel):
    program = windows_path(parts.windows_bazel(bazel))
    return ["--bazel", program, "--python", unactivated_python(), "--compute", "6.1"]


def test_an_old_bazel_is_told_of_msys2_when_it_is_asked_for_its_version(wine, tmp_path):
    """It then unpacks itself, and stops at a junction, which Wine 8 cannot make."""
    (tmp_path / "source.tar.gz").write_bytes(tar_bytes(source_files("1.14.0") | {".bazelversion": "0.24.1"}))
    flags = ["--source", windows_path(tmp_path / "source.tar.gz"), *configure_flags("0.24.1")]
    bare = wine.run(parts.windows_bazel("0.24.1"), "--batch", "version")
    assert "BAZEL_SH" in bare.stdout + bare.stderr
    assert "failed to create installation symlink" in wine.tf_refit("configure", *flags, code=2).stderr


LONGEST_NAME = 169  # In the official 2.10.1.
PREPARED = """
import json
from tfrefit.build.environment import build_variables
from tfrefit.build.plan import places_of
from tfrefit.build.workspace import prepare_to_build
from tfrefit.core.process import run
from tfrefit.pipeline.state import current_plan

plan = current_plan()
prepare_to_build(plan)
variables = build_variables(plan)
imports = "import os, ssl, sqlite3, numpy, keras_preprocessing; print(numpy.__version__, os.environ['PATH'])"
said = run([places_of(plan.recipe).python, "-c", imports], env=variables).output
places = {"workspace": str(plan.workspace), "packing": str(plan.packing)}
print(json.dumps({"said": said, "variables": variables, **places}))
"""


def test_a_tree_goes_through_fetch_configure_and_the_builds_environment(wine, server):
    assert "DLL load failed" in wine.run(unactivated_python(), "-c", "import ssl").stderr
    files = source_files("2.2.3") | {".bazelversion": "2.0.0\n"}
    server.offer("/v2.2.3.tar.gz", tar_bytes(files))
    home = {"TFREFIT_HOME": "C:\\Users\\somebody\\AppData\\Local\\tf-refit\\Cache"}

    flags = ["--tag", "v2.2.3", "--source-mirror", server.url + "/{tag}.tar.gz"]
    source = json.loads(wine.tf_refit("fetch", *flags, "--json", code=0, env=home).stdout)
    assert (wine.here(source["path"]) / ".bazelversion").read_bytes() == b"2.0.0\n"
    wine.tf_refit("configure", *flags, *configure_flags("2.0.0"), code=0, env=home)
    prepared = json.loads(wine.program(PREPARED, code=0, env=home).stdout)

    numpy, _, search = prepared["said"].strip().partition(" ")
    assert numpy == "1.18.5"
    assert prepared["variables"]["BAZEL_SH"] == "C:/msys64/usr/bin/bash.exe"
    condas = unactivated_python().replace("python.exe", "Library\\bin")
    assert search.index(f"{CUDA_10_1}\\bin") < search.index(condas)
    # Bash would keep a carriage return as a part of the path.
    assert b"\r" not in (wine.here(prepared["workspace"]) / "tools/python_bin_path.sh").read_bytes()

    packing = wine.here(prepared["packing"])
    packing.mkdir()
    assert len(prepared["packing"]) + len("/tmp.XXXXXXXXXX/build/bdist.win-amd64/wheel/") + LONGEST_NAME < 260

    wine.tf_refit("clean", "--all", code=0, env=home)
    assert not wine.here(prepared["workspace"]).exists() and not packing.exists()


def test_tensorflows_own_finder_takes_the_toolkit_and_cudnn_that_we_name(wine):
    """The finder is that of 2.14.1, the only source that a registry has."""
    root, cudnn = "C:\\Program Files\\lab\\v10.1", "C:\\lab\\cuDNN 7"
    machine = machines.windows(
        cuda=None, cudnn=None, compilers=["msvc 19.29.1"], python="3.7.9", gpus=["6.1"]
    )
    machines.add_cuda(machine, "10.1", root)
    machines.add_cudnn(machine, "7.6.5", cudnn)
    cublas = "#define CUBLAS_VER_MAJOR 10\n#define CUBLAS_VER_MINOR 2\n#define CUBLAS_VER_PATCH 1\n"
    machine["files"][f"{root}\\include\\cublas_api.h"] = cublas
    for folder in (root, cudnn):
        machines.write_to_disk(machine, folder, wine.here)
    wine.add_nvcc(root, "10.1")

    given = variables_of(rc(plan(machine, "2.3.4", cuda=root, cudnn=cudnn)))
    finder = windows_path(parts.source_tree() / "third_party/gpus/find_cuda_config.py")
    finished = wine.run(unactivated_python(), finder, "cuda", "cudnn", env=given)
    assert finished.returncode == 0, finished.stderr
    found = dict(line.split(": ") for line in finished.stdout.splitlines())
    assert PureWindowsPath(found["cuda_toolkit_path"]) == PureWindowsPath(root)
    assert PureWindowsPath(found["cudnn_library_dir"]) == PureWindowsPath(cudnn, "lib", "x64")


def test_an_official_wheel_passes_with_a_conda_python_that_is_not_activated(wine):
    wheel = windows_path(pypi_wheel("tensorflow==1.14.0", "win_amd64", "3.7"))
    finished = wine.tf_refit("test", "--wheel", wheel, "--python", unactivated_python(), "--json", code=0)
    checks = {check["name"]: check["status"] for check in json.loads(finished.stdout)["checks"]}
    for name in ("install", "import", "matmul on CPU:0", "convolution on CPU:0", "gradient on CPU:0"):
        assert checks[name] == "passed"
    assert checks["matmul on GPU:0"] == "not run"
