"""What the binaries show of the toolchain that made them.

Imports outrank everything. Libraries that are loaded on demand leave no import, and for those the
witness is cuda_config.h, whose values the compiler put into the loader.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from tfrefit.core.versions import Capability, short
from tfrefit.machine.model import OperatingSystem
from tfrefit.machine.nvidia import cuda_versions_for, library_file, parse_library_file
from tfrefit.wheel.binaries import Binary
from tfrefit.wheel.package import Package

_ENTRY_MODULE = "_pywrap_tensorflow_internal."
_DATING_LIBRARIES = ("cudart", "cublas", "cublasLt", "cufft", "curand", "cusolver", "cusparse")


def cuda_version_in(value: object) -> Version | None:
    """Reads `11.2`, `12.5.1`, `10`, and Windows's `64_112`."""
    if match := re.fullmatch(r"64_([0-9]{1,2})([0-9])", str(value)):
        return Version(f"{match[1]}.{match[2]}")
    return cudnn_version_in(value)


def cudnn_version_in(value: object) -> Version | None:
    match = re.fullmatch(r"(?:64_)?([0-9]{1,3}(?:\.[0-9]{1,4}){0,3})", str(value))
    return Version(match[1]) if match else None


def config_header(package: Package) -> str | None:
    return package.find("/local_config_cuda/cuda/cuda/cuda_config.h") or package.find("/cuda/cuda_config.h")


def read_config(package: Package) -> dict[str, str]:
    """Reads the versions in cuda_config.h, like {"CUDA": "11.8"}. A build without CUDA has none."""
    pattern = r'(?m)^#define TF_(\w+)_VERSION "([0-9][0-9._]{0,15})"'
    return dict(re.findall(pattern, package.text(config_header(package))))


def compiled_toolkit_path(package: Package) -> str:
    """Where the binaries look for nvvm/libdevice. From 2.18 it is empty."""
    match = re.search(r'(?m)^#define TF_CUDA_TOOLKIT_PATH "(.*)"', package.text(config_header(package)))
    return match[1] if match else ""


def read_cudnn_header(package: Package) -> Version | None:
    """Recent wheels carry the header of the cuDNN that they were compiled against."""
    text = package.text(package.find("cudnn/include/cudnn_version.h"))
    return cudnn_version_in(".".join(re.findall(r"(?m)^#define CUDNN_(?:MAJOR|MINOR) ([0-9]+)", text)))


@dataclass(frozen=True)
class Import:
    binary: str
    file: str

    def __str__(self) -> str:
        return f"{self.binary} imports {self.file}"


@dataclass(frozen=True)
class Evidence:
    os: OperatingSystem
    binaries: tuple[Binary, ...]
    config: Mapping[str, str]
    cudnn_header: Version | None
    toolkit_path: str = ""

    @cached_property
    def entry(self) -> Binary | None:
        """The module that `import tensorflow` loads. A rehearsal wheel has none."""
        return next((binary for binary in self.binaries if binary.file.startswith(_ENTRY_MODULE)), None)

    @cached_property
    def loaded(self) -> tuple[Binary, ...]:
        """What comes in with the entry module: breadth first, as ld.so goes.

        That order decides which of several missing libraries an ImportError names.
        """
        if not self.entry:
            return self.binaries
        waiting = {binary.file.lower(): binary for binary in self.binaries if binary is not self.entry}
        queue = [self.entry]
        for binary in queue:
            queue += [waiting.pop(file) for file in map(str.lower, binary.imports) if file in waiting]
        return tuple(queue)

    @cached_property
    def kernel_holders(self) -> tuple[Binary, ...]:
        """Most kernels first. A plug-in's GPU code says nothing of where TensorFlow itself runs."""
        holders = [b for b in self.loaded if b.fat_binaries] or [b for b in self.binaries if b.fat_binaries]
        return tuple(sorted(holders, key=lambda binary: -binary.fat_binaries))

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        """Each library once, with the entry module as its importer where it is one."""
        found: dict[str, Import] = {}
        for binary in filter(None, (self.entry, *self.binaries)):
            for file in (*binary.imports, *binary.delayed):
                found.setdefault(file.lower(), Import(binary.file, file))
        return tuple(found.values())

    @cached_property
    def nvidia_imports(self) -> Mapping[str, Import]:
        """By library: "cudart", "cudnn"."""
        found: dict[str, Import] = {}
        for entry in self.imports:
            if parsed := parse_library_file(entry.file):
                found.setdefault(parsed[0], entry)
        return found

    @cached_property
    def sass(self) -> set[Capability]:
        return {capability for binary in self.kernel_holders for capability in binary.sass}

    @cached_property
    def ptx(self) -> set[Capability]:
        return {capability for binary in self.kernel_holders for capability in binary.ptx}

    def configured_file(self, name: str) -> str | None:
        """The file that TensorFlow's loader asks for, by the rule of its dso_loader.cc."""
        macro = name.upper().removesuffix("LT")
        fallbacks = {"CUDNN": (), "CUDART": ("CUDA",)}.get(macro, ("CUDA_LIB", "CUDA"))
        suffix = next((self.config[key] for key in (macro, *fallbacks) if key in self.config), None)
        return suffix and (f"{name}{suffix}.dll" if self.os == "windows" else f"lib{name}.so.{suffix}")

    def witness(self, name: str) -> str:
        """A sentence on which file of this library the binaries use, and how that is known."""
        if name in self.nvidia_imports:
            return str(self.nvidia_imports[name])
        if not (file := self.configured_file(name)):
            return ""
        if self.entry:
            return f"{self.entry.file} loads {file} on demand (cuda_config.h)"
        return f"cuda_config.h names {file}"

    @cached_property
    def sign_of_cuda(self) -> str:
        """Says what shows that the binaries hold or load CUDA code. Empty if nothing does."""
        if self.kernel_holders:
            return f"{self.kernel_holders[0].file} holds CUDA code"
        return next(filter(None, map(self.witness, (*self.nvidia_imports, "cudart"))), "")

    def import_against(self, cuda: Version) -> Import | None:
        """An import of a library that this release of CUDA does not have."""
        for name, entry in self.nvidia_imports.items():
            if name in _DATING_LIBRARIES and library_file(name, cuda, self.os).lower() != entry.file.lower():
                return entry
        return None

    @cached_property
    def dating_import(self) -> Import | None:
        """The import that leaves the fewest releases of CUDA possible."""
        imports = [self.nvidia_imports[name] for name in _DATING_LIBRARIES if name in self.nvidia_imports]
        return min(imports, key=lambda entry: len(cuda_versions_for(entry.file)) or 999, default=None)

    @cached_property
    def configured_cuda(self) -> Version | None:
        version = cuda_version_in(self.config.get("CUDA"))
        return Version(short(version)) if version and len(version.release) > 1 else None

    @cached_property
    def by_imports(self) -> tuple[Version, ...]:
        """The X.Y releases that fit the imports. From 11.0 on, several share their libraries' names."""
        possible = cuda_versions_for(self.dating_import.file) if self.dating_import else ()
        return tuple(cuda for cuda in possible if not self.import_against(cuda))

    @cached_property
    def cudas(self) -> tuple[Version, ...]:
        if self.configured_cuda and not self.import_against(self.configured_cuda):
            return (self.configured_cuda,)
        return self.by_imports

    @cached_property
    def cudnn(self) -> Version | None:
        """The major version, and the minor where the wheel has cuDNN's header."""
        imported = self.nvidia_imports.get("cudnn")
        parsed = parse_library_file(imported.file if imported else self.configured_file("cudnn") or "")
        major = Version(parsed[1].partition(".")[0]) if parsed else None
        return (
            self.cudnn_header
            if major and self.cudnn_header and self.cudnn_header.major == major.major
            else major
        )

    def file_of(self, name: str) -> str | None:
        """The one file of this library that fits the evidence."""
        if name in self.nvidia_imports:
            return self.nvidia_imports[name].file
        if name == "cudnn":
            return self.configured_file(name)
        files = {library_file(name, cuda, self.os) for cuda in self.cudas}
        configured = self.configured_file(name) if self.cudas == (self.configured_cuda,) else None
        return configured or (files.pop() if len(files) == 1 else None)

    def newest_symbol(self, family: str) -> Version | None:
        """The newest GLIBC or GLIBCXX version that any binary asks for."""
        names = {name for binary in self.binaries for name in binary.symbol_versions}
        matches = (re.fullmatch(rf"{family}_([0-9]{{1,3}}(?:\.[0-9]{{1,3}})+)", name) for name in names)
        return max((Version(match[1]) for match in matches if match), default=None)
