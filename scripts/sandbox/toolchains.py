"""Other real toolchains, to try TensorFlow's sources and our patches against."""

from pathlib import Path

from sandbox.parts import CUDA_PACKAGES
from sandbox.store import conda_env


def conda_cuda(version: str, gcc: int, *extra: str) -> Path:
    """A conda prefix with that CUDA, and `bin/gcc` of that major version."""
    packages = (f"cuda-version={version}", *CUDA_PACKAGES, f"gxx={gcc}", *extra)
    return conda_env(f"cuda-{version}", *packages, size="3 GB")
