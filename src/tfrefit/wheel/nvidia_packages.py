"""NVIDIA's packages on PyPI that fit a build: its `and-cuda` extra, and where their files lie."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from tfrefit.core.data import load_table
from tfrefit.core.versions import series, within
from tfrefit.machine.nvidia import cudnn_file, library_file
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.model import PipSource
from tfrefit.wheel.package import Package

_IN_EXTRA = re.compile(rb"(?im)^Requires-Dist:[^\n]*extra *== *['\"]and[-_]cuda['\"][^\n]*\n")
_NCCL = Version("2.0")


@dataclass(frozen=True)
class _Layout:
    suffix: str
    libraries: str
    data: str


@dataclass(frozen=True)
class _Part:
    numbered_like: str | None = None
    cuda: str = ""


@dataclass(frozen=True)
class _Table:
    nccl_on_demand: str
    cuda: Mapping[str, _Layout]
    toolkit: Mapping[str, _Part]


def _table() -> _Table:
    return load_table("nvidia-packages", _Table)


def _layout(manifest: Manifest) -> _Layout | None:
    """Finds the layout of this CUDA's packages, if NVIDIA has any that TensorFlow can use."""
    return _table().cuda.get(str(manifest.cuda.major)) if manifest.os == "linux" else None


def _parts(cuda: Version) -> dict[str, _Part]:
    return {name: part for name, part in _table().toolkit.items() if within(cuda, part.cuda)}


def pip_sources(manifest: Manifest) -> tuple[PipSource, ...]:
    """Lists the packages that can supply the toolkit, cuDNN and NCCL."""
    if not (layout := _layout(manifest)):
        return ()
    cuda, cudnn, nccl = series(manifest.cuda), series(manifest.cudnn), series(manifest.nccl or _NCCL)
    folders = dict.fromkeys(layout.libraries.format(folder=name.replace("-", "_")) for name in _parts(cuda))
    runtime = library_file("cudart", cuda, "linux")
    return (
        PipSource(f"nvidia-cuda-runtime{layout.suffix}", cuda, runtime, tuple(folders)),
        PipSource(
            f"nvidia-cudnn-cu{cuda.major}", cudnn, cudnn_file(cudnn.major, "linux"), ("nvidia/cudnn/lib",)
        ),
        PipSource(f"nvidia-nccl-cu{cuda.major}", nccl, f"libnccl.so.{nccl.major}", ("nvidia/nccl/lib",)),
    )


def pip_data_dirs(manifest: Manifest) -> tuple[str, ...]:
    """Where pip's nvvm/libdevice is, relative to site-packages."""
    return (layout.data,) if (layout := _layout(manifest)) else ()


def _library_version(name: str, manifest: Manifest) -> Version:
    """X.Y of the build's file, such as libcufft.so.11.0.8.103, or else what its short name tells."""
    file = library_file(name, manifest.cuda, "linux")
    path = next((path for path in manifest.preloads if os.path.basename(path) == file), None)
    full = re.search(r"\.so\.([0-9]+\.[0-9]+)[.0-9]*\Z", os.path.realpath(path)) if path else None
    return series(Version(full[1] if full else file.partition(".so.")[2]))


def cuda_requirements(tensorflow: Version, manifest: Manifest) -> list[str]:
    """From the build's versions to the end of their major ones, which leaves room for PyTorch's pins."""
    if not (layout := _layout(manifest)):
        return []
    oldest = {
        f"nvidia-{name}{layout.suffix}": (
            _library_version(part.numbered_like, manifest) if part.numbered_like else series(manifest.cuda)
        )
        for name, part in _parts(manifest.cuda).items()
    }
    _, cudnn, nccl = pip_sources(manifest)
    oldest[cudnn.package] = cudnn.version
    if manifest.nccl or ("nccl" not in manifest.without and within(tensorflow, _table().nccl_on_demand)):
        oldest[nccl.package] = nccl.version
    return [f"{name}>={version},<{version.major + 1}" for name, version in sorted(oldest.items())]


def with_matching_extra(package: Package, tensorflow: Version, manifest: Manifest) -> dict[str, bytes]:
    """METADATA, if it has the extra, with the build's packages in place of those of the official build."""
    name = package.metadata_file("METADATA")
    if not name or not (first := _IN_EXTRA.search(text := package.read(name))):
        return {}
    wanted = cuda_requirements(tensorflow, manifest)
    lines = "".join(f'Requires-Dist: {each}; extra == "and-cuda"\n' for each in wanted)
    return {name: text[: first.start()] + lines.encode() + _IN_EXTRA.sub(b"", text[first.start() :])}
