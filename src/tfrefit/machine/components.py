"""Finds the installs of cuDNN, NCCL and TensorRT in a snapshot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from packaging.version import Version

from tfrefit.core.versions import parse_version, version_or_none
from tfrefit.machine import layouts
from tfrefit.machine.collector import NAMED_INSTALLS
from tfrefit.machine.layouts import Folders
from tfrefit.machine.model import Component
from tfrefit.machine.snapshot import Snapshot
from tfrefit.machine.view import FileView

_NUMBER = r"([0-9]{1,2}(?:\.[0-9]{1,2})?)(?![0-9])"
_VERSION = r"([0-9]{1,3}(?:\.[0-9]{1,4}){0,2})"


@dataclass(frozen=True)
class Kind:
    name: Literal["cuDNN", "NCCL", "TensorRT"]
    library: str
    header: str
    version_headers: tuple[str, ...]
    macros: tuple[str, ...]

    @property
    def setting(self) -> str:
        return self.name.lower()


CUDNN = Kind(
    "cuDNN",
    "cudnn",
    "cudnn.h",
    ("cudnn_version.h", "cudnn.h"),
    ("CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"),
)
NCCL = Kind("NCCL", "nccl", "nccl.h", ("nccl.h",), ("NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"))
TENSORRT = Kind(
    "TensorRT",
    "nvinfer",
    "NvInfer.h",
    ("NvInferVersion.h", "NvInfer.h"),
    ("NV_TENSORRT_MAJOR", "NV_TENSORRT_MINOR", "NV_TENSORRT_PATCH"),
)


def _places(view: FileView, kind: Kind) -> list[tuple[str, str | None]]:
    places: dict[tuple[str, str | None], None] = {}
    for directory, name in view.entries:
        if _is_telltale(name, kind.library, kind.version_headers):
            root, variant = layouts.root_of(directory)
            if layouts.is_pip(root) and view.split(root)[1] == "nvidia":
                root = view.join(
                    root, directory[len(root) + 1 :].partition(view.separator)[0]
                )  # Its own wheel.
            places[view.realpath(root), variant] = None
    return list(places)


@lru_cache(maxsize=4096)
def _is_telltale(file: str, library: str, headers: tuple[str, ...]) -> bool:
    return layouts.library_suffix(file, library) is not None or file.lower() in map(str.lower, headers)


def _header(view: FileView, kind: Kind, folders: Folders) -> tuple[Version, str] | None:
    for directory in folders.include:
        for name in kind.version_headers:
            path = view.find([directory], name)
            if path and (numbers := layouts.defined(view.read(path), *kind.macros)):
                return parse_version(".".join(map(str, numbers)), kind.name), path
    return None


def _loaded_name(view: FileView, kind: Kind, major: int) -> str:
    return f"{kind.library}64_{major}.dll" if view.windows else f"lib{kind.library}.so.{major}"


def _libraries(view: FileView, kind: Kind, folders: Folders) -> list[tuple[Version, str]]:
    """Finds a library of each major version, with as much of its version as its real name tells."""
    found: dict[int, tuple[Version, str]] = {}
    for path in layouts.libraries_in(view, folders.runtime, kind.library):
        names = (view.split(view.realpath(path))[1], view.split(path)[1])
        suffixes = (layouts.library_suffix(name, kind.library) for name in names)
        if match := re.match(_VERSION, next(filter(None, suffixes), "")):
            version = parse_version(match[1], kind.name)
            loaded = view.find(folders.runtime, _loaded_name(view, kind, version.major))
            if loaded is None or view.key(loaded) == view.key(path):
                found.setdefault(version.major, (version, loaded or path))
    return sorted(found.values(), reverse=True)


def _record(view: FileView, kind: Kind, root: str, major: int) -> tuple[Version, str] | None:
    """conda's or pip's record of the package."""
    for path in layouts.package_records(view, root):
        match = re.match(rf"(?:nvidia_|lib)?{kind.setting}(?:_cu\d+)?-{_VERSION}", view.split(path)[1], re.I)
        if match and (version := Version(match[1])).major == major:
            return version, path
    return None


def _built_for(view: FileView, kind: Kind, found: Component, record: str | None) -> Version | None:
    """NVIDIA, Debian, conda, pip and module systems all put the CUDA version in a name."""
    root = found.root
    if root == "/usr":
        packages = " ".join(view.listdir("/var/lib/dpkg/info"))
        match = re.search(rf"lib{kind.library}{found.version.major}-cuda-{_NUMBER}", packages)
    elif record:
        match = re.search(rf"(?:_cu|[-_]cuda){_NUMBER}", view.split(record)[1]) or re.search(
            r'"(?:cuda-version|cudatoolkit) (?:>=)?([0-9]{2}(?=\.[0-9*]+,<)|[0-9]{1,2}(?:\.[0-9]{1,2})?)',
            view.read(record),
        )
    else:
        match = re.search(rf"(?i){kind.setting}-([0-9]{{1,2}}\.[0-9])-(?:windows|linux)", root) or re.search(
            rf"(?i){kind.setting}[\\/]?[^\\/]*?[-+_.]cuda[-_]?{_NUMBER}", root
        )
    return version_or_none(match[1]) if match else None


def _agree(header: Version, library: Version) -> bool:
    shared = min(len(header.release), len(library.release), 2)
    return header.release[:shared] == library.release[:shared]


def _library_lacks(view: FileView, kind: Kind, found: Component) -> list[str]:
    loaded = _loaded_name(view, kind, found.version.major)
    if not found.library or not (view.windows or found.library.endswith(loaded)):
        return [f"the library ({loaded})"]
    return [] if found.link_dir else [f"the import library ({kind.library}.lib)"]


def _installs(view: FileView, kind: Kind, root: str, found_by: str, folders: Folders) -> Iterator[Component]:
    """Finds an install for each major version of the library. The headers belong to one at most."""
    header, libraries = _header(view, kind, folders), _libraries(view, kind, folders)
    main_header = view.find(folders.include, kind.header)
    if header and not libraries:
        # TensorRT's DLL had no version in its name before 10.
        libraries = [(header[0], view.find(folders.runtime, f"{kind.library}.dll") or "")]
    for version, library in libraries:
        own = header if header and _agree(header[0], version) else None
        link = view.find(folders.link, f"{kind.library}.lib") if view.windows else library
        found = Component(
            name=kind.name,
            root=root,
            version=own[0] if own else version,
            found_by=found_by,
            version_from=own[1] if own else library,
            include_dir=view.parent(own[1]) if own else None,
            library=library or None,
            link_dir=view.parent(link) if link else None,
        )
        if header and not own:
            lacks = [f"headers of the same version ({header[1]} is {header[0]}, {library} is {version})"]
        elif not (header and main_header):
            lacks = [f"the headers ({kind.version_headers[0] if main_header else kind.header})"]
        else:
            lacks = []
        lacks += _library_lacks(view, kind, found)
        yield replace(found, lacks=tuple(lacks)) if lacks else found


def _completed(view: FileView, kind: Kind, found: Component, variant: str | None) -> Component:
    record = _record(view, kind, found.root, found.version.major)
    if record and len(found.version.release) == 1:
        found = replace(found, version=record[0], version_from=record[1])
    built_for = version_or_none(variant) if variant else _built_for(view, kind, found, record and record[1])
    return replace(found, built_for_cuda=built_for) if built_for else found


def find_components(view: FileView, snapshot: Snapshot, kind: Kind) -> tuple[Component, ...]:
    """Lists the installs: first those that something points at, by its weight, then the newest."""
    places = _places(view, kind)
    if not places:
        return ()
    pointers = layouts.named_directories(view, snapshot, kind.setting, NAMED_INSTALLS[kind.setting])
    pointers += layouts.named_directories(view, snapshot, "cuda", [])
    pointers += layouts.search_paths(view, snapshot)
    pointers += layouts.named_directories(view, snapshot, "", [*NAMED_INSTALLS["cuda"], "CONDA_PREFIX"])
    ranked = []
    for root, variant in places:
        rank, found_by = layouts.first_pointer(view, pointers, root, variant)
        folders = layouts.folders_of(view, root, snapshot.arch, variant)
        for install in _installs(view, kind, root, found_by, folders):
            ranked.append((rank, _completed(view, kind, install, variant)))
    ranked.sort(key=lambda entry: (-entry[0], entry[1].version, entry[1].root), reverse=True)
    return tuple(component for _, component in ranked)
