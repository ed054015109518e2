"""Parts that only some releases and options need."""

from dataclasses import replace
from pathlib import Path

import pytest

from support import machines
from support.labs import plan_for
from support.machines import linux, remove, windows
from support.plans import plan, rc, refusal, variables_of
from tfrefit.machine import collector
from tfrefit.machine.parts import parts
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import snapshot_from

CLANG = {"cuda_compiler": "clang"}
MSYS2 = "C:\\msys64\\usr\\bin"


def searched(base=linux, **keys):
    return base(looked_for=collector.LOOKED_FOR, **keys)


def recent():
    snapshot = searched(cudnn="8.9.7", compilers=["gcc 12.3.0", "clang 16.0.6"])
    snapshot["files"] |= {"/usr/bin/ld.lld": None}
    return snapshot


def test_the_collector_looks_for_every_part():
    assert set(collector.LOOKED_FOR) >= {each.file for each in parts()}


@pytest.mark.parametrize(
    ("file", "needs_it", "does_not", "package"),
    [
        ("nvToolsExt.h", ("v2.14.1", {}), ("v2.14.1", {"rehearse": True}), "cuda-nvtx-12-2"),
        ("nvprune", ("v2.14.1", {}), ("v2.14.1", {"without": ("nccl",)}), "cuda-nvprune-12-2"),
        ("nvml.h", ("v2.16.2", {}), ("v2.14.1", {}), "cuda-nvml-dev-12-2"),
        ("nvJitLink.h", ("v2.18.1", {}), ("v2.17.1", {}), "libnvjitlink-dev-12-2"),
        ("nvrtc.h", ("v2.21.0", {}), ("v2.20.0", {}), "cuda-nvrtc-dev-12-2"),
        ("ld.lld", ("v2.21.0", CLANG), ("v2.21.0", {"compiler": "gcc"}), "Install lld"),
    ],
)
def test_a_part_is_asked_for_only_where_it_is_needed(file, needs_it, does_not, package):
    whole, snapshot = plan(recent(), needs_it[0], **needs_it[1]), remove(recent(), file)
    [problem] = refusal(snapshot, needs_it[0], **needs_it[1]).problems
    assert file in problem.cause and package in problem.next_step
    assert not plan(snapshot, does_not[0], **does_not[1]).forced
    assert rc(plan(snapshot, needs_it[0], force=True, **needs_it[1])) == rc(whole)
    del snapshot["looked_for"]
    assert plan(snapshot, needs_it[0], **needs_it[1]) == whole


@pytest.mark.parametrize(("tag", "stub"), [("v2.14.1", None), ("v2.16.2", "1"), ("v2.21.0", "1")])
def test_without_nccl_none_of_it_is_compiled_for_xla_either(tag, stub):
    assert variables_of(rc(plan(recent(), tag, without=("nccl",)))).get("TF_NCCL_USE_STUB") == stub
    assert "TF_NCCL_USE_STUB" not in rc(plan(recent(), tag))


def test_a_wheel_is_not_called_noxla_where_xla_cannot_be_left_out():
    usual, asked = (plan(recent(), "v2.21.0", xla=xla) for xla in (None, False))
    assert (asked.local_version, rc(asked)) == (usual.local_version, rc(usual))
    assert any("--no-xla changes nothing" in warning for warning in asked.warnings)


def test_an_lld_that_only_the_users_path_has_does_not_count():
    snapshot = remove(recent(), "ld.lld")
    snapshot["files"]["/opt/tools/ld.lld"] = None
    machines.add_to_path(snapshot, "PATH", "/opt/tools")
    assert "ld.lld" in refusal(snapshot, "v2.21.0", **CLANG).problems[0].cause


@pytest.mark.parametrize(
    ("base", "compiler", "git"),
    [(linux, "gcc 7.5.0", "/usr/bin/git"), (windows, "msvc 19.16.27045", "C:\\msys64\\usr\\bin\\git.exe")],
)
def test_git_is_needed_by_the_releases_that_clone(base, compiler, git):
    snapshot = searched(base, cuda="10.0", cudnn="7.6.5", gpus=["6.1"], compilers=[compiler], python="3.7.9")
    snapshot["files"] |= dict.fromkeys(
        f"{MSYS2}\\{name}.exe" for name in ("patch", "unzip") if base is windows
    )
    assert "needs git" in refusal(snapshot, "v1.15.5").problems[0].cause
    assert plan(snapshot, "v1.13.2").tag == "v1.13.2"
    assert plan(snapshot, "v1.15.5", replace=("io_bazel_rules_docker=/copy",)).tag == "v1.15.5"
    snapshot["files"][git] = None
    assert plan(snapshot, "v1.15.5").tag == "v1.15.5"


def test_windows_needs_unzip_always_and_patch_up_to_2_1():
    snapshot = searched(
        windows, cuda="10.1", cudnn="7.6.5", compilers=["msvc 19.29.1"], python="3.7.9", gpus=["6.1"]
    )
    snapshot["files"][f"{MSYS2}\\git.exe"] = None
    for tag, packages in (("v2.1.4", ["patch", "unzip"]), ("v2.3.4", ["unzip"])):
        steps = [each.next_step for each in refusal(snapshot, tag).problems]
        assert [step.partition("pacman -S ")[2].partition("`")[0] for step in steps] == packages


def test_a_machine_that_lacks_a_part_is_no_builder():
    lab = [remove(searched(name="a"), "nvtx3"), searched(name="b")]
    for snapshot in lab:
        snapshot["files"]["/usr/local/cuda-12.2/lib64/libnvJitLink.so.12"] = None
        machines.add_cudnn_parts(snapshot, "/usr/local/cuda-12.2/lib64/libcudnn.so.8")
    [wheel] = plan_for(lab).wheels
    assert (list(wheel.builder_names), len(wheel.targets)) == (["b"], 2)


def test_the_collector_finds_them_on_disk(tmp_path, monkeypatch):
    made_up, tools = linux(cuda=None, cudnn=None), tmp_path / "tools"
    root = machines.add_cuda(made_up, "12.2", str(tmp_path / "cuda"))
    made_up["files"][f"{tools}/git"] = None
    machines.write_to_disk(made_up, tmp_path)
    monkeypatch.setenv("PATH", str(tools))

    def seen():
        machine = resolve(snapshot_from(collector.collect({"cuda": root}), "of a test"))
        return replace(machine, toolkits=[each for each in machine.toolkits if each.root == root])

    machine = seen()
    assert machine.toolkits[0].absent == () and str(tools) in machine.programs["git"]
    Path(root, "include/nvtx3/nvToolsExt.h").unlink()
    Path(root, "bin/nvprune").unlink()
    assert seen().toolkits[0].absent == ("nvtx3/nvToolsExt.h", "nvprune")
