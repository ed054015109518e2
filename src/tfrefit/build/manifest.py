"""How a wheel was made. It lies inside the wheel, and beside it with the wheel's hash."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from tfrefit.core.documents import DOCUMENT_LIMIT, parse_document
from tfrefit.core.errors import RefitError
from tfrefit.core.versions import Capability
from tfrefit.machine.model import OperatingSystem
from tfrefit.wheel.package import MANIFEST_NAME


@dataclass(frozen=True)
class Manifest:
    tag: str
    rehearsal: bool
    source_sha256: str
    source_origin: str
    os: OperatingSystem
    arch: str
    python: Version
    cuda: Version
    cudnn: Version
    compiler: str
    cuda_compiler: str
    bazel: Version
    capabilities: tuple[Capability, ...]
    variant: str  # The wheel's local version.
    cpu_flags: tuple[str, ...] = ()
    xla: bool = True
    glibc: Version | None = None
    nccl: Version | None = None
    tensorrt: Version | None = None
    library_dirs: tuple[str, ...] = ()  # Where CUDA and cuDNN were on the builder.
    patches: Mapping[str, str] = field(default_factory=dict)  # Name -> sha256.
    cures: Mapping[str, str] = field(default_factory=dict)  # Name -> digest of what it does.
    replaced: Mapping[str, str] = field(default_factory=dict)  # Dependency -> sha256 of what stood in.
    system_libs: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    build_packages: tuple[str, ...] = ()
    forced: bool = False
    targets: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    tool_version: str = ""
    wheel: str | None = None
    wheel_sha256: str | None = None
    format: int = 1


def manifest_beside(wheel: Path) -> Path:
    return wheel.with_name(f"{wheel.name}.manifest.json")


def manifest_inside(wheel: Path) -> Manifest | None:
    """None for a wheel that tf-refit did not build."""
    remedy = "Copy or build the wheel again."
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if name.endswith(f".dist-info/{MANIFEST_NAME}")]
            if not names:
                return None
            with archive.open(names[0]) as member:
                text = member.read(DOCUMENT_LIMIT).decode(errors="replace")
    except zipfile.BadZipFile as error:
        raise RefitError(f"{wheel} is not a whole wheel: {error}.", remedy) from error
    return parse_document(text, Manifest, f"manifest in {wheel.name}", remedy)
