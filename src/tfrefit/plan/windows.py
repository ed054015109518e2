"""What a native Windows build needs beyond a Linux one."""

from __future__ import annotations

import re
from pathlib import PureWindowsPath

from packaging.version import Version

from tfrefit.machine.model import Compiler, Component, CudaToolkit, Machine
from tfrefit.plan.compilers import describe, generation
from tfrefit.plan.eras import Profile
from tfrefit.plan.model import Notes, past_limit, refuse
from tfrefit.plan.paths import check_paths

OUTPUT_ROOT = "C:/tfr"
_STUDIOS = {(19, 0): "2015", (19, 1): "2017", (19, 2): "2019"}


def studio_of(tested_msvc: Version) -> str:
    return f"Visual Studio {_STUDIOS[generation('msvc', tested_msvc)]}"


def check_release(profile: Profile) -> Notes:
    if profile.os != "windows" or "native-gpu" in profile.traits:
        return Notes()
    return past_limit(
        f"TensorFlow {profile.version} has no native GPU build on Windows: 2.10 was the last with one.",
        "Run `wsl --install`, and use tf-refit inside WSL2 with the Windows driver and a Linux CUDA "
        "toolkit; or build v2.10.1 here.",
    )


def check_tools(machine: Machine, compiler: Compiler | None, profile: Profile) -> Notes:
    notes = check_paths("MSYS2", [machine.msys2_bash], "windows", "the variable BAZEL_SH")
    if not machine.msys2_bash:
        notes += refuse(
            "MSYS2 was not found, and Bazel runs TensorFlow's build scripts in its bash.",
            "Install it from msys2.org into C:\\msys64 and run `pacman -S git patch unzip` in it, "
            "or set BAZEL_SH to its bash.exe.",
        )
    tested = profile.release.tested.get("windows")
    if (
        compiler
        and tested
        and generation("msvc", compiler.version) < generation("msvc", tested.compiler_version)
    ):
        doubt = (
            f"TensorFlow {profile.version} was built upstream with a newer MSVC: that of "
            f"{studio_of(tested.compiler_version)}, and this is {describe(compiler)}."
        )
        notes += Notes(doubts=(doubt,))
    if tested and tested.cmake:
        doubt = (
            f"TensorFlow {profile.version} was built upstream with CMake on Windows: tf-refit uses Bazel, "
            "which is untested for it and has failed for others."
        )
        notes += Notes(doubts=(doubt,))
    return notes


def bazel_variables(machine: Machine, compiler: Compiler) -> dict[str, str]:
    # MSYS2 would rewrite every argument that looks like a path, such as //tensorflow:target and /arch:AVX.
    variables = {"MSYS_NO_PATHCONV": "1", "MSYS2_ARG_CONV_EXCL": "*"}
    if machine.msys2_bash:
        variables["BAZEL_SH"] = PureWindowsPath(machine.msys2_bash).as_posix()
    cl = PureWindowsPath(compiler.real_path or compiler.path)
    if vc := next((parent for parent in cl.parents if parent.name.lower() == "vc"), None):
        # These keep their backslashes: Bazel builds cmd.exe command lines from them.
        variables |= {"BAZEL_VS": str(vc.parent), "BAZEL_VC": str(vc)}
    # One Visual Studio can hold several toolsets, and Bazel takes the newest unless told.
    if toolset := re.search(r"/MSVC/([0-9.]+)/", cl.as_posix(), re.IGNORECASE):
        variables["BAZEL_VC_FULL_VERSION"] = toolset[1]
    return variables


def path_dirs(machine: Machine, cuda: CudaToolkit, cudnn: Component) -> tuple[str, ...]:
    """The build loads what it links, so the chosen DLLs must come before any others of their names."""
    files = [cudnn.library, cuda.nvcc, *cuda.libraries.values(), machine.msys2_bash]
    return tuple(dict.fromkeys(str(PureWindowsPath(file).parent) for file in files if file))
