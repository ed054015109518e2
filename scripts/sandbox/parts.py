"""The toolchain, Bazel, source and wheels that the demo and the tests share."""

from pathlib import Path

from sandbox.debian import debian_source, debian_trees
from sandbox.store import conda_env, part, pypi_wheel
from tfrefit.core.process import run_or_fail

TAG = "v2.14.1"
SOURCE_SHA256 = "9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93"
CUDA_PACKAGES = (
    "cuda-nvcc", "cuda-cudart-dev", "cuda-cupti-dev", "cuda-nvml-dev", "cuda-driver-dev", "cuda-cuobjdump",
    "libcublas-dev", "libcufft-dev", "libcurand-dev", "libcusolver-dev", "libcusparse-dev",
)  # fmt: skip


def cuda() -> Path:
    """A conda prefix with CUDA 12.2, cuDNN 8.9 and cuobjdump."""
    return conda_env("cuda-12.2", "cuda-version=12.2", *CUDA_PACKAGES, "cudnn=8.9", size="3.6 GB")


def bazel(version: str = "6.5.0") -> Path:
    return conda_env(f"bazel-{version}", f"bazel={version}", size="0.7 GB") / "bin" / "bazel"


def source_archive() -> Path:
    """TensorFlow 2.14.1, as Debian's source package has it."""
    return debian_source("tensorflow", "tensorflow_2.14.1+dfsg.orig.tar.xz", SOURCE_SHA256, size="56 MB")


def source_tree() -> Path:
    """The same, unpacked. Treat it as read-only."""

    def unpack(directory: Path) -> None:
        directory.mkdir()
        command = ["tar", "-xf", source_archive(), "-C", directory, "--strip-components=1"]
        run_or_fail(command, "unpack the source", "Check the free disk space.")

    return part("tensorflow-2.14.1-tree", unpack)


def rules() -> Path:
    """The Bazel rule sets that a rehearsal loads, one directory each."""
    return debian_trees(
        "bazel-rules",
        bazel_skylib=("sid", "bazel-skylib"),
        rules_cc=("bookworm", "bazel-rules-cc"),  # sid's needs Bazel 7.
        rules_python=("sid", "bazel-rules-python"),
    )


def official_wheel() -> Path:
    return pypi_wheel("tensorflow==2.14.1", "manylinux2014_x86_64", "3.11")
