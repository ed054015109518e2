"""Detection on real toolkits, beside TensorFlow's own find_cuda_config.py."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from sandbox import parts
from sandbox.store import conda_env, pip_env
from support.cli import tf_refit
from tfrefit.core.versions import Capability
from tfrefit.machine import nvidia


def detected(*flags, code=0):
    return json.loads(tf_refit("detect", "--json", *flags, code=code).stdout)


def test_it_agrees_with_the_tags_own_script_given_only_the_prefix():
    prefix = parts.cuda()
    script = parts.source_tree() / "third_party/gpus/find_cuda_config.py"
    variables = {"PATH": os.environ["PATH"], "TF_CUDA_PATHS": f"{prefix},{prefix}/targets/x86_64-linux"}
    listing = subprocess.check_output([sys.executable, script, "cuda", "cudnn"], env=variables, text=True)
    theirs = dict(line.split(": ") for line in listing.splitlines())

    chosen = detected("--cuda", prefix)["chosen"]
    cuda, cudnn = chosen["cuda"], chosen["cudnn"]
    assert (cuda["version"], cuda["root"], cuda["lacks"]) == (
        theirs["cuda_version"],
        theirs["cuda_toolkit_path"],
        [],
    )
    assert str(Path(cuda["nvcc"]).parent) == theirs["cuda_binary_dir"]
    assert str(Path(cuda["libdevice"]).parent) == theirs["nvvm_library_dir"]
    assert (cudnn["version"].split(".")[0], cudnn["include_dir"], cudnn["link_dir"]) == (
        theirs["cudnn_version"], theirs["cudnn_include_dir"], theirs["cudnn_library_dir"],
    )  # fmt: skip
    for name in ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cupti"):
        key, ours = name.replace("cudart", "cuda"), Path(cuda["libraries"][name])
        assert theirs[f"{key}_include_dir"] == cuda["include_dirs"][0]
        # conda links each library into two directories, and the script stops at the links.
        assert Path(theirs[f"{key}_library_dir"], ours.name).samefile(ours)
        assert ours.suffix == "." + theirs.get(f"{key}_version", theirs["cuda_version"]).split(".")[0]


def test_the_tables_agree_with_the_real_nvcc():
    prefix, cuda = parts.cuda(), Version("12.2")
    limits = (prefix / "targets/x86_64-linux/include/crt/host_config.h").read_text()
    assert nvidia.compiler_limit(cuda, "gcc") == "gcc up to " + re.search(r"#if __GNUC__ > (\d+)", limits)[1]
    assert (
        nvidia.compiler_limit(cuda, "msvc") == "MSVC 19.10 to 19.39"
        and "_MSC_VER < 1910 || _MSC_VER >= 1940" in limits
    )
    listed = subprocess.check_output([prefix / "bin/nvcc", "--list-gpu-code"], text=True).split()
    every = (Capability(major, minor) for major in range(2, 13) for minor in range(10))
    assert {f"sm_{one.digits}" for one in every if nvidia.can_target(cuda, one)} == set(listed)


def test_a_partial_toolkit_of_real_wheels_is_refused_with_what_it_lacks():
    environment = pip_env("pip-cuda-runtime-12.2", "nvidia-cuda-runtime-cu12==12.2.140")
    found = detected("--cuda", environment, "--python", environment, code=1)
    cuda = found["chosen"]["cuda"]
    assert (cuda["version"], cuda["layout"], list(cuda["libraries"])) == ("12.2", "pip", ["cudart"])
    assert (
        "nvcc" in cuda["lacks"]
        and "cuBLAS (cublas_api.h, cublas_v2.h, libcublas.so.12)" in found["problems"][0]["cause"]
    )

    refusal = tf_refit(
        "configure", "--dry-run", "--tag", parts.TAG, "--compute", "8.6", "--cuda", environment, code=2
    )
    assert "cuBLAS" in refusal.stderr and not refusal.stdout


def test_the_exported_collector_runs_on_python_3_5_from_stdin(tmp_path):
    python = conda_env("python-3.5", "python=3.5") / "bin/python"
    script = tf_refit("detect", "--collector", "-", code=0).stdout
    command = [python, "-", "--cuda", parts.cuda(), "--save", tmp_path / "old.json"]
    subprocess.run(command, input=script, text=True, check=True, env=os.environ | {"LC_ALL": "C"})

    old = detected("--snapshot", tmp_path / "old.json", "--cuda", parts.cuda())
    assert old["python"]["version"].startswith("3.5")
    assert old == detected("--cuda", parts.cuda(), "--python", python)


@pytest.mark.slow
def test_condas_cudatoolkit_is_a_runtime_only():
    prefix = conda_env("cudatoolkit-10.2", "cudatoolkit=10.2", "cudnn=7.6", size="1.5 GB")
    chosen = detected("--cuda", prefix, code=1)["chosen"]
    assert (chosen["cuda"]["version"], chosen["cuda"]["layout"], chosen["cuda"]["lacks"][0]) == (
        "10.2",
        "conda",
        "nvcc",
    )
    assert chosen["cuda"]["libraries"]["cublas"].endswith("libcublas.so.10")
    assert (chosen["cudnn"]["version"], chosen["cudnn"]["built_for_cuda"]) == ("7.6.5", "10.2")
