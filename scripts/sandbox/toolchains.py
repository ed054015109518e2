"""Other real toolchains, to try TensorFlow's sources and our patches against."""

import shutil
import tempfile
from pathlib import Path

from sandbox.debian import MIRROR
from sandbox.parts import CUDA_PACKAGES
from sandbox.store import conda_env, part, pypi_wheel, system_program
from tfrefit.core.process import run_or_fail
from tfrefit.source.archives import extract
from tfrefit.source.download import download

_DEBIAN_PACKAGES = Path(__file__).with_name("debian-cuda-11.8.sha256")
# Debian spreads the toolkit over /usr, and its nvcc names those paths. This is NVIDIA's own layout.
_REHOUSED = {
    "usr/bin": "bin",
    "usr/lib/nvidia-cuda-toolkit/bin/nvcc": "bin/nvcc",
    "usr/lib/nvidia-cuda-toolkit/bin/crt": "bin/crt",
    "usr/lib/nvidia-cuda-toolkit/bin/cicc": "nvvm/bin/cicc",
    "usr/lib/nvidia-cuda-toolkit/libdevice": "nvvm/libdevice",
    "usr/include": "include",
    "usr/lib/x86_64-linux-gnu": "lib64",
}
_NVCC_PROFILE = """TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
_CUDNN_WHEELS = {
    "8.7": ("nvidia-cudnn-cu11==8.7.0.84", "manylinux1_x86_64"),
    "9.3": ("nvidia-cudnn-cu12==9.3.0.75", "manylinux2014_x86_64"),
}


def conda_cuda(version: str) -> Path:
    packages = (f"cuda-version={version}", *CUDA_PACKAGES, "cuda-nvtx-dev")
    return conda_env(f"cuda-{version}", *packages, size="3 GB")


def debian_cuda() -> Path:
    """Debian 12's CUDA 11.8, unpacked and not installed."""

    def fill(root: Path) -> None:
        root.mkdir()
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            package = Path(scratch, "package.deb")
            for sha256, file in map(str.split, _DEBIAN_PACKAGES.read_text().splitlines()):
                download([f"{MIRROR}/{file}"], package, sha256=sha256)
                command = [system_program("dpkg-deb", "dpkg"), "--extract", package, scratch]
                run_or_fail(command, f"unpack {file}", "Check the free disk space.")
                package.unlink()
            for static in Path(scratch).glob("usr/lib/*/lib*_static*.a"):
                if static.name != "libcudart_static.a":  # The others take 3 GB, and TensorFlow uses none.
                    static.unlink()
            for old, new in _REHOUSED.items():
                (root / new).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(Path(scratch, old), root / new)
        (root / "bin" / "nvcc.profile").write_text(_NVCC_PROFILE)

    return part("cuda-11.8", fill, "2 GB")


def cudnn(version: str) -> Path:
    """From NVIDIA's wheel, with the unversioned name that an install has."""

    def fill(directory: Path) -> None:
        directory.mkdir()
        extract(pypi_wheel(*_CUDNN_WHEELS[version], "3.11"), directory, f"cuDNN {version}")
        library = next(directory.glob("nvidia/cudnn/lib/libcudnn.so.*"))
        library.with_name("libcudnn.so").symlink_to(library.name)

    return part(f"cudnn-{version}", fill, "1 GB") / "nvidia" / "cudnn"


def gcc(major: int) -> Path:
    return conda_env(f"gcc-{major}", f"gxx={major}", size="1 GB") / "bin" / "gcc"
