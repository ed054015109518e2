import pytest

from support.machines import add_cuda, add_cudnn, as_machine, linux, remove, windows

CUDA = "/usr/local/cuda-12.2"
SITE = "/env/lib/python3.11/site-packages"
CUDNN_8_9 = "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 9\n#define CUDNN_PATCHLEVEL 7\n"


def bare(files, links=None, build=linux):
    snapshot = build(cuda=None, cudnn=None)
    snapshot["files"] |= files if isinstance(files, dict) else dict.fromkeys(files)
    snapshot["links"] |= links or {}
    return as_machine(snapshot)


def moved(snapshot, *moves):
    for old, new in moves:
        for key in ("files", "links"):
            snapshot[key] = {path.replace(old, new): value for path, value in snapshot[key].items()}
    return snapshot


@pytest.mark.parametrize("build", [linux, windows])
@pytest.mark.parametrize("cuda", ["8.0.61", "10.1.105", "11.0.228", "11.8.0", "12.2.2", "13.0.1"])
def test_a_whole_toolkit_lacks_nothing(build, cuda):
    (toolkit,) = as_machine(build(cuda=cuda)).toolkits
    assert (str(toolkit.version), toolkit.lacks, toolkit.layout) == (cuda, (), "standard")


def test_a_partial_toolkit_lists_what_it_lacks():
    (toolkit,) = as_machine(remove(linux(), "cublas_", "libcufft", "ptxas", "libdevice")).toolkits
    assert toolkit.lacks == (
        "ptxas",
        "cuBLAS (cublas_api.h, cublas_v2.h)",
        "cuFFT (libcufft.so.11)",
        "libdevice (nvvm/libdevice/libdevice.10.bc)",
    )


def test_the_header_outranks_a_stale_version_file():
    snapshot = linux()
    snapshot["files"][f"{CUDA}/version.json"] = '{"cuda": {"version": "12.1.1"}}'
    (toolkit,) = as_machine(snapshot).toolkits
    assert (str(toolkit.version), toolkit.version_from) == ("12.2", f"{CUDA}/include/cuda.h")


def test_a_runtime_or_nvcc_of_another_version_cannot_build():
    snapshot = moved(linux(), ("libcudart.so.12", "libcudart.so.12.1.105"))
    snapshot["links"][f"{CUDA}/lib64/libcudart.so.12"] = "libcudart.so.12.1.105"
    snapshot["files"][f"{CUDA}/bin/nvcc"] = "Cuda compilation tools, release 12.4, V12.4.99\n"
    runtime, nvcc = as_machine(snapshot).toolkits[0].lacks
    assert "libcudart.so.12 is 12.1" in runtime and "nvcc is 12.4" in nvcc


def test_debians_split_usr_is_one_toolkit():
    snapshot = linux(cuda=None, cudnn=None)
    add_cuda(snapshot, "11.8", "/usr")
    libraries, private = "/usr/lib/x86_64-linux-gnu", "/usr/lib/nvidia-cuda-toolkit"
    moved(snapshot, ("/extras/CUPTI", ""), ("/usr/lib64", libraries), ("/usr/nvvm", private))
    snapshot["files"] |= {"/usr/bin/nvcc": f"exec {private}/bin/nvcc\n", f"{private}/bin/nvcc": None}
    snapshot["files"] |= {"/usr/include/x86_64-linux-gnu/cudnn_version_v8.h": CUDNN_8_9}
    snapshot["files"] |= dict.fromkeys(["/usr/include/cudnn.h", f"{libraries}/libcudnn.so.8"])
    snapshot["links"] |= {
        "/usr/lib/cuda/include/cuda.h": "../../../include/cuda.h",
        "/usr/include/cudnn_version.h": "/etc/alternatives/cudnn_version_h",
        "/etc/alternatives/cudnn_version_h": "/usr/include/x86_64-linux-gnu/cudnn_version_v8.h",
    }
    snapshot["env"]["CUDA_HOME"] = "/usr/lib/cuda"
    machine = as_machine(snapshot)
    assert [(t.root, t.layout, t.found_by, t.lacks) for t in machine.toolkits] == [
        ("/usr", "debian", "CUDA_HOME", ())
    ]
    assert [(c.root, str(c.version), c.link_dir, c.lacks) for c in machine.cudnns] == [
        ("/usr", "8.9.7", libraries, ())
    ]


def test_cuda_10_1_keeps_cublas_under_usr():
    root = "/usr/local/cuda-10.1"
    moves = (
        (f"{root}/lib64/libcublas", "/usr/lib64/libcublas"),
        (f"{root}/include/cublas", "/usr/include/cublas"),
    )
    (toolkit,) = as_machine(moved(linux(cuda="10.1"), *moves)).toolkits
    assert toolkit.lacks == () and toolkit.libraries["cublas"] == "/usr/lib64/libcublas.so.10"
    assert toolkit.include_dirs[-1] == "/usr/include"


def test_pips_wheels_are_a_runtime():
    files = [
        f"{SITE}/nvidia/{path}" for path in ("cuda_runtime/lib/libcudart.so.12", "cublas/lib/libcublas.so.12")
    ]
    files += [f"{SITE}/nvidia/cudnn/lib/libcudnn.so.9", f"{SITE}/nvidia/nccl/lib/libnccl.so.2"]
    files += [
        f"{SITE}/nvidia_{name}.dist-info/METADATA"
        for name in ("cuda_runtime_cu12-12.5.82", "cudnn_cu12-9.3.0.75")
    ]
    machine = bare(files)
    (toolkit,), (cudnn,) = machine.toolkits, machine.cudnns
    assert (toolkit.layout, str(toolkit.version), list(toolkit.libraries)) == (
        "pip",
        "12.5",
        ["cudart", "cublas"],
    )
    assert (cudnn.root, str(cudnn.version), str(cudnn.built_for_cuda)) == (
        f"{SITE}/nvidia/cudnn",
        "9.3.0",
        "12",
    )
    assert "nvcc" in toolkit.lacks and machine.nccls[0].lacks == ("the headers (nccl.h)",)


def test_condas_records_give_versions_that_names_do_not():
    files = ["Library\\bin\\cudart64_110.dll", "Library\\bin\\cudnn64_8.dll"]
    files += ["conda-meta\\cudatoolkit-11.3.1-h59b6b97_2.json", "conda-meta\\cudnn-8.2.1-cuda11.3_0.json"]
    machine = bare(["F:\\env\\" + file for file in files], build=windows)
    assert (machine.toolkits[0].layout, str(machine.toolkits[0].version)) == ("conda", "11.3")
    assert (str(machine.cudnns[0].version), str(machine.cudnns[0].built_for_cuda)) == ("8.2.1", "11.3")


@pytest.mark.parametrize(
    ("root", "made_for"),
    [
        ("/opt/cudnn-10.1-linux-x64-v7.6.5.32/cuda", "10.1"),
        ("/opt/cudnn-linux-x86_64-8.9.7.29_cuda12-archive", "12"),
        ("/sw/cuDNN/8.9.2.26-CUDA-12.2.0", "12.2"),
        ("/opt/cudnn-8.0", "None"),
        ("/usr/local/cuda-11.8", "None"),
    ],
)
def test_a_folders_name_tells_which_cuda_a_cudnn_is_for(root, made_for):
    snapshot = linux(cuda=None, cudnn=None)
    add_cudnn(snapshot, "8.9.7", root)
    assert str(as_machine(snapshot).cudnns[0].built_for_cuda) == made_for


@pytest.mark.parametrize(
    ("libraries", "version", "lack"),
    [
        (
            {"libcudnn.so.8.6.0": None, "libcudnn.so.8": "libcudnn.so.8.6.0"},
            "8.6.0",
            "is 8.9.7, /c/lib/libcudnn.so.8 is 8.6.0",
        ),
        ({"libcudnn.so.7": None}, "7", "headers of the same version"),
        ({"libcudnn.so.8.9.7": None}, "8.9.7", "the library (libcudnn.so.8)"),
        ({"libcudnn.so.8": "gone"}, "8.9.7", "the library (libcudnn.so.8)"),
    ],
)
def test_cudnn_header_and_library_must_agree(libraries, version, lack):
    files = {"/c/include/cudnn.h": None, "/c/include/cudnn_version.h": CUDNN_8_9}
    files |= {f"/c/lib/{name}": None for name, target in libraries.items() if not target}
    (cudnn,) = bare(files, {f"/c/lib/{name}": target for name, target in libraries.items() if target}).cudnns
    assert str(cudnn.version) == version and lack in cudnn.lacks[0]


def test_a_link_under_another_majors_name_is_not_that_cudnn():
    links = {"/c/lib/libcudnn.so.7": "libcudnn.so.8.9.7", "/c/lib/libcudnn.so.8": "libcudnn.so.8.9.7"}
    (cudnn,) = bare(["/c/lib/libcudnn.so.8.9.7"], links).cudnns
    assert (str(cudnn.version), cudnn.library) == ("8.9.7", "/c/lib/libcudnn.so.8")


def test_tensorrt_defines_its_version_through_other_macros():
    header = "#define TRT_MAJOR_ENTERPRISE 10\n#define NV_TENSORRT_MAJOR TRT_MAJOR_ENTERPRISE\n"
    header += "#define NV_TENSORRT_MINOR 9"
    files = {
        "/t/include/NvInferVersion.h": header,
        "/t/include/NvInfer.h": None,
        "/t/lib/libnvinfer.so.10": None,
    }
    assert [(str(one.version), one.lacks) for one in bare(files).tensorrts] == [("10.9", ())]


def test_a_gpu_says_where_its_capability_came_from():
    told, named, unknown = as_machine(linux(gpus=[("Tesla T4", "8.6"), "Tesla T4", "GeForce GT 730"])).gpus
    assert (str(told.capability), str(named.capability), unknown.capability) == ("8.6", "7.5", None)
    assert "its name" in named.found_by and "its name" not in told.found_by


def test_wsls_bash_is_not_msys2():
    snapshot = remove(windows(), "msys64")
    snapshot["files"]["C:\\Windows\\System32\\bash.exe"] = None
    assert as_machine(snapshot).msys2_bash is None
    assert as_machine(windows()).msys2_bash == "C:\\msys64\\usr\\bin\\bash.exe"
