from dataclasses import replace

import pytest

from support.machines import add_cudnn, as_machine, linux
from support.plans import plan, rc, request_of, variables_of
from tfrefit.plan.decide import decide
from tfrefit.plan.layout import all_links, search_roots


@pytest.mark.parametrize(
    ("root", "directories", "roots"),
    [
        ("/usr", ["/usr/include/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu"], ["/usr"]),
        ("/env", ["/env/targets/x86_64-linux/include", "/env/lib"], ["/env", "/env/targets/x86_64-linux"]),
        ("/opt/dnn", ["/opt/dnn/include/12.2", None], ["/opt/dnn", "/opt/dnn/include/12.2"]),
    ],
)
def test_search_roots(root, directories, roots):
    assert search_roots(root, directories, "linux") == roots


def with_toolkit(snapshot, tag, **changes):
    machine = as_machine(snapshot)
    return decide(replace(machine, toolkits=(replace(machine.toolkits[0], **changes),)), request_of(tag))


def test_cublas_under_usr_is_searched_without_moving_the_toolkit():
    machine = linux(cuda="10.1", cudnn="7.6.5", compilers=["gcc 7.5.0"], python="3.7.9", gpus=["6.1"])
    root = "/usr/local/cuda-10.1"
    directories = (f"{root}/targets/x86_64-linux/lib", "/usr/lib/x86_64-linux-gnu")
    variables = variables_of(rc(with_toolkit(machine, "2.3.0", library_dirs=directories)))
    assert (variables["TF_CUDA_PATHS"], variables["CUDA_TOOLKIT_PATH"]) == (f"{root},/usr", root)


def test_cudnn_elsewhere():
    machine = linux(cudnn=None)
    add_cudnn(machine, "8.9.7", "/opt/cudnn-8.9")
    assert variables_of(rc(plan(machine, "2.14.1")))["CUDNN_INSTALL_PATH"] == "/opt/cudnn-8.9"


def test_hermetic_cuda_gets_one_lib_with_cupti_and_cudnn_apart(tmp_path):
    machine = linux(cuda="12.5", cudnn="9.3.0")
    for table in ("files", "links"):
        machine[table] = {name.replace("/usr/local", str(tmp_path)): v for name, v in machine[table].items()}
    del machine["links"][f"{tmp_path}/cuda"]
    for name in machine["files"]:
        if name.startswith(str(tmp_path)):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
    root = tmp_path / "cuda-12.5"
    (root / "lib64/libcublas.so.11").symlink_to("gone")
    links = all_links(plan(machine, "2.18.0"))
    assert links["cuda/lib/libcupti.so.12"] == f"{root}/extras/CUPTI/lib64/libcupti.so.12"
    assert links["cudnn/lib/libcudnn.so.9"] == f"{root}/lib64/libcudnn.so.9"
    wanted = {
        "cuda/include/cupti.h",
        "cuda/lib/libcudart.so.12",
        "cuda/lib/stubs",
        "cuda/bin/nvcc",
        "cuda/nvvm",
        "cuda/nvml/include/nvml.h",
    }
    assert wanted | {"cudnn/include/cudnn_version.h"} <= set(links)
    assert not {"cuda/lib/libcudnn.so.9", "cuda/lib/libcublas.so.11", "cudnn/include/cuda.h"} & set(links)
