"""The real 2.14.1 tree, Bazel and CUDA, through a tf-refit that is installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from sandbox import parts
from support.cli import CHECKOUT
from support.rehearsal import architectures, rehearsal_flags
from tfrefit.core.files import sha256_of
from tfrefit.wheel.inspection import inspect_wheel

UV = Path(sys.executable).with_name("uv")


def installed(requirement, directory):
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, directory], check=True)
    subprocess.run([UV, "pip", "install", "-q", "--python", directory, requirement], check=True)
    return directory / "bin" / "tf-refit"


class Session:
    def __init__(self, program, scratch):
        self.program, self.scratch, self.home = program, scratch, scratch / "home"
        self.out = scratch / "the wheels' é"

    def run(self, *arguments):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("TFREFIT_")}
        variables |= {"TFREFIT_HOME": str(self.home), "CUDA_VISIBLE_DEVICES": "", "TF_CUDA_VERSION": "9.0"}
        command = [self.program, *arguments]
        return subprocess.run(command, env=variables, cwd=self.scratch, capture_output=True, text=True)

    def rehearse(self):
        finished = self.run("configure", *rehearsal_flags(), "--out", self.out, "build", "test")
        assert finished.returncode == 0, finished.stdout + finished.stderr
        [self.wheel] = self.out.glob("*.whl")
        return finished


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("from-wheel")
    subprocess.run([UV, "build", "-q", "--out-dir", scratch / "dist", CHECKOUT], check=True)
    session = Session(installed(*scratch.glob("dist/*.whl"), scratch / "tool"), scratch)
    session.first = session.rehearse()
    return session


def test_the_wheel_names_its_toolchain_and_is_not_tensorflow(session):
    assert session.wheel.name.startswith("tfrefit_rehearsal-2.14.1+cu122.cudnn89.sm61.86")
    assert "passed, but has not run on a GPU" in session.first.stdout


def test_the_library_holds_exactly_the_requested_architectures(session, tmp_path):
    assert architectures(session.wheel, tmp_path) == ({"61", "86"}, {"86"})


def test_build_info_is_what_the_tags_generator_wrote(session):
    [generated] = session.home.glob("work/*/tensorflow/bazel-bin/tensorflow/python/platform/build_info.py")
    packed = zipfile.ZipFile(session.wheel).read("tfrefit_rehearsal/python/platform/build_info.py")
    assert packed == generated.read_bytes()
    assert b"('cuda_version', '12.2')" in packed and b"['sm_61', 'compute_86']" in packed


def test_the_manifest_describes_the_wheel_and_hides_the_home(session):
    text = Path(f"{session.wheel}.manifest.json").read_text()
    manifest = json.loads(text)
    assert manifest["wheel_sha256"] == sha256_of(session.wheel)
    assert (manifest["cuda"], manifest["cudnn"][:3], manifest["rehearsal"]) == ("12.2", "8.9", True)
    assert str(session.home) not in text
    assert manifest["glibc"] == str(inspect_wheel(session.wheel).needs.glibc)


MAPPED = """
import tfrefit_rehearsal as ours
{}
print("\\n".join(line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if ".so" in line))
"""
# The real cuDNN loads its parts for this call, which needs no GPU.
USE = """
assert ours.library.loaded_cudnn_version() // 100 == 89
assert ours.ctypes.CDLL("libcudnn.so.8").cudnnCnnInferVersionCheck() == 0
"""


def test_the_installed_wheel_finds_its_cudnn_unless_the_user_names_another(session, tmp_path):
    python = installed(session.wheel, tmp_path / "env").with_name("python")

    def mapped(use, *variables):
        command = ["env", "-i", *variables, python, "-c", MAPPED.format(use)]
        return set(map(Path, subprocess.check_output(command, text=True).splitlines()))

    ours = (parts.cuda() / "lib" / "libcudnn.so.8").resolve()
    alone = mapped(USE)

    def drawn(files):
        return {file.name.partition(".")[0] for file in files if file.is_relative_to(parts.cuda().resolve())}

    assert drawn(mapped("")) <= {"libcudart"}
    assert ours in alone
    assert drawn(alone) - {"libcudart"} == {"libcudnn", "libcudnn_ops_infer", "libcudnn_cnn_infer"}
    assert [file for file in alone if "stubs" in file.parts] == []

    other = Path(shutil.copy(ours, tmp_path / "libcudnn.so.8"))
    assert {other, ours} & mapped("ours.library.loaded_cudnn_version()", f"LD_LIBRARY_PATH={tmp_path}") == {
        other
    }


@pytest.mark.slow
def test_it_shares_a_process_with_pytorch_in_either_order(session, tmp_path):
    """PyTorch 2.8 (7 GB) needs functions that the runtime of CUDA 12.2 lacks."""
    python = installed(session.wheel, tmp_path / "env").with_name("python")
    subprocess.run([UV, "pip", "install", "-q", "--no-cache", "--python", python, "torch==2.8.0"], check=True)
    uses = (
        "import tfrefit_rehearsal as ours; assert ours.library.loaded_cudnn_version() // 100 == 89",
        "import torch; assert torch.version.cuda == '12.8' and torch.backends.cudnn.version() > 90000",
    )
    for order in (uses, uses[::-1]):
        subprocess.run(["env", "-i", python, "-c", "\n".join(order)], check=True)


def test_the_test_needs_no_help_and_names_the_files(session):
    checks = {check["name"]: check for check in json.loads(session.run("test", "--json").stdout)["checks"]}
    assert checks["clean environment"]["status"] == "passed"
    files = checks["CUDA libraries"]["detail"].splitlines()
    assert str((parts.cuda() / "lib" / "libcudnn.so.8").resolve()) in files
    assert Path(checks["libdevice"]["detail"], "libdevice.10.bc").is_file()


def test_clean_knows_all_that_a_build_and_its_test_wrote(session):
    assert list(session.home.glob("logs/*-test-*.log"))
    assert [
        path for area in json.loads(session.run("clean", "--json").stdout)["areas"] for path in area["kept"]
    ] == []


def test_nothing_is_built_twice(session):
    logs = set(session.home.glob("logs/*bazel*"))
    again = session.run("configure", *rehearsal_flags(), "--out", session.out, "build")
    assert again.stdout.splitlines()[-1] == str(session.wheel)
    assert set(session.home.glob("logs/*bazel*")) == logs


def test_a_required_gpu_turns_not_run_into_a_failure(session):
    relaxed = session.run("test", "--json", "--junit", "relaxed.xml")
    statuses = {check["name"]: check["status"] for check in json.loads(relaxed.stdout)["checks"]}
    assert statuses.pop("kernel on GPU") == "not run"
    assert set(statuses.values()) == {"passed"} and relaxed.returncode == 0
    assert len(ElementTree.parse(session.scratch / "relaxed.xml").findall(".//skipped")) == 1

    strict = session.run("test", "--require-gpu", "--junit", "strict.xml")
    assert strict.returncode == 1
    [failed] = ElementTree.parse(session.scratch / "strict.xml").findall(".//testcase[failure]")
    assert failed.get("name") == "kernel on GPU"


@pytest.mark.slow
def test_an_install_from_git_gives_the_same_bytes_in_another_home(session, tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *arguments], check=True)
    other = Session(installed(f"git+{repository.as_uri()}", tmp_path / "tool"), tmp_path)
    other.rehearse()
    assert other.wheel.read_bytes() == session.wheel.read_bytes()


def test_the_source_directory_is_left_alone(session):
    assert not (parts.source_tree() / ".tf_configure.bazelrc").exists()
    assert "tf_workspace3" in (parts.source_tree() / "WORKSPACE").read_text()
