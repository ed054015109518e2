import pytest

from support.machines import add_cuda, add_cudnn, add_to_path, as_toolchain, linux, remove, windows

NEW, OLD = "/usr/local/cuda-12.2", "/usr/local/cuda-11.8"


def two_toolkits(**keys):
    snapshot = linux(**{"compilers": ["gcc 11.4.0"]} | keys)
    add_cudnn(snapshot, "8.6.0", add_cuda(snapshot, "11.8"))
    return snapshot


def test_the_toolkit_on_path_wins_until_a_variable_names_another():
    snapshot = two_toolkits()
    assert (
        as_toolchain(snapshot)
        .reasons[0]
        .startswith(f"CUDA 12.2 in {NEW}: found by nvcc on PATH. Not CUDA 11.8")
    )
    snapshot["env"]["CUDA_HOME"] = OLD + "/"
    chosen = as_toolchain(snapshot)
    assert (chosen.cuda.root, chosen.cuda.found_by, chosen.cudnn.root) == (OLD, "CUDA_HOME", OLD)


@pytest.mark.parametrize(
    ("snapshot", "why"),
    [
        (two_toolkits(gpus=["3.7"]), "it cannot target 3.7"),
        (two_toolkits(driver="470.182.03"), "the driver is too old for it"),
        (remove(two_toolkits(), "12.2/include/cufft.h"), "it cannot build"),
    ],
)
def test_a_toolkit_that_cannot_serve_is_passed_over(snapshot, why):
    chosen = as_toolchain(snapshot)
    assert (chosen.cuda.root, chosen.problems, chosen.warnings) == (OLD, (), ())
    assert chosen.reasons[0].endswith(f"Not CUDA 12.2 in {NEW}: {why}.")


@pytest.mark.parametrize(
    ("wanted", "root"),
    [
        ("11", OLD),
        ("v11.8", OLD),
        ("12.2.2", NEW),
        ("/usr/local/cuda", NEW),
        (OLD + "/bin/", OLD),
        (OLD + "/lib64", OLD),
    ],
)
def test_cuda_by_version_or_directory_brings_its_own_cudnn(wanted, root):
    chosen = as_toolchain(two_toolkits(), cuda=wanted)
    assert (chosen.cuda.root, chosen.cudnn.root) == (root, root)


@pytest.mark.parametrize("wanted", ["12.20", "/usr/local", "/nowhere"])
def test_a_toolkit_that_is_not_there_lists_those_that_are(wanted):
    chosen = as_toolchain(two_toolkits(), cuda=wanted)
    assert chosen.cuda is None and wanted in chosen.problems[0].cause and OLD in chosen.problems[0].cause


def test_a_named_toolkit_is_never_swapped_for_a_better_one():
    chosen = as_toolchain(remove(two_toolkits(), "12.2/include/cufft.h"), cuda="12.2")
    assert chosen.cuda.root == NEW and "cuFFT (cufft.h)" in chosen.problems[0].cause


def test_the_toolkits_cudnn_beats_condas_earlier_on_path():
    snapshot = windows(cuda="10.1", cudnn="7.5.0")
    add_cudnn(snapshot, "7.6.5", "F:\\conda\\Library")
    add_to_path(snapshot, "PATH", "F:\\conda\\Library\\bin", first=True)
    assert str(as_toolchain(snapshot).cudnn.version) == "7.5.0"
    assert str(as_toolchain(snapshot, cudnn="f:/CONDA").cudnn.version) == "7.6.5"
    snapshot["env"]["CUDNN_PATH"] = "F:\\conda\\Library"
    assert str(as_toolchain(snapshot).cudnn.version) == "7.6.5"


def test_cudnn_9_has_a_folder_for_each_cuda():
    snapshot, root = windows(cuda="11.8", cudnn=None), "C:\\Program Files\\NVIDIA\\CUDNN\\v9.1"
    for cuda in ("12.4", "11.8"):
        snapshot["files"] |= {
            f"{root}\\bin\\{cuda}\\cudnn64_9.dll": None,
            f"{root}\\lib\\{cuda}\\x64\\cudnn.lib": None,
            f"{root}\\include\\{cuda}\\cudnn.h": None,
            f"{root}\\include\\{cuda}\\cudnn_version.h": "#define CUDNN_MAJOR 9\n",
        }
    chosen = as_toolchain(snapshot, cudnn=root)
    assert (chosen.cudnn.link_dir, chosen.problems, chosen.warnings) == (f"{root}\\lib\\11.8\\x64", (), ())
    assert "made for CUDA 12.4" in as_toolchain(snapshot, cudnn=f"{root}\\bin\\12.4").warnings[0]


@pytest.mark.parametrize(
    "below", ["", "/lib/python3.11/site-packages", "/lib/python3.11/site-packages/nvidia"]
)
def test_pips_cudnn_is_named_by_any_directory_above_it(below):
    snapshot, root = linux(), "/env/lib/python3.11/site-packages/nvidia/cudnn"
    add_cudnn(snapshot, "9.3.0", root)
    assert as_toolchain(snapshot, cudnn="/env" + below).cudnn.root == root


def test_warnings_do_not_stop_a_build():
    chosen = as_toolchain(linux(cudnn="7.6.5", driver="470.182.03"))
    assert chosen.problems == ()
    assert (
        "no cuDNN 7 was made for CUDA 12.2" in chosen.warnings[0] and "needs 525.60.13" in chosen.warnings[1]
    )


def test_a_gcc_without_its_cxx_is_kept_apart():
    snapshot = linux(compilers=["gcc 13.2.0", "gcc 12.3.0"])
    snapshot["compilers"][1]["compiles_cxx"] = False
    chosen = as_toolchain(snapshot)
    assert [compiler.path for compiler in chosen.machine.compilers] == ["/usr/bin/gcc-13"]
    assert chosen.warnings == ("/usr/bin/gcc-12 would do, but has no C++ front end: install its g++.",)


def test_nccl_is_used_only_when_asked_for():
    snapshot = linux()
    snapshot["files"] |= {
        "/usr/include/nccl.h": "#define NCCL_MAJOR 2\n#define NCCL_MINOR 18",
        "/usr/lib64/libnccl.so.2": None,
    }
    assert as_toolchain(snapshot).nccl is as_toolchain(snapshot, nccl="none").nccl is None
    assert str(as_toolchain(snapshot, nccl="installed").nccl.version) == "2.18"
    assert as_toolchain(snapshot, tensorrt="installed").problems[0].cause == "No TensorRT was found."


def test_with_only_the_installers_variables_the_newest_wins():
    snapshot = windows(cuda=None, cudnn=None)
    for cuda in ("10.1", "11.2", "9.0"):
        snapshot["env"]["CUDA_PATH_V" + cuda.replace(".", "_")] = add_cuda(snapshot, cuda)
    assert [toolkit.found_by[11:] for toolkit in as_toolchain(snapshot).machine.toolkits] == [
        "11_2",
        "10_1",
        "9_0",
    ]
