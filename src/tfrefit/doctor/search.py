"""Where each system looks for a library, in its own order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from packaging.version import Version

from tfrefit.core.versions import version_or_none, within
from tfrefit.doctor.model import rules
from tfrefit.machine import layouts, nvidia
from tfrefit.machine.snapshot import Snapshot
from tfrefit.machine.view import FileView
from tfrefit.wheel.model import NeededLibrary, Needs

_IGNORES_PATH_AT_IMPORT = Version("3.8")
WSL_FOLDER = "/usr/lib/wsl/lib"
# What a distribution's own ld.so.conf lists, for a snapshot that does not say.
_USUAL_LD_CONF = ("/usr/local/lib", WSL_FOLDER)


def linked_file(name: str, cuda: Version) -> str:
    return (
        f"libnvJitLink.so.{cuda.major}" if name == "nvJitLink" else nvidia.library_file(name, cuda, "linux")
    )


def links_of(name: str, cuda: Version) -> list[str]:
    """The libraries that one of NVIDIA's links to on Linux."""
    return [other for other, since in rules().links_to.get(name, {}).items() if cuda >= since]


def pip_folder(name: str) -> str:
    return f"nvidia/{rules().pip_folders.get(name, name)}/lib"


class Search:
    """The loader of one machine as one wheel meets it. `first` tries out a path fix."""

    def __init__(self, snapshot: Snapshot, needs: Needs, first: tuple[str, ...] = ()) -> None:
        self.snapshot, self.needs, self.first = snapshot, needs, first
        self.variable = "PATH" if snapshot.os == "windows" else "LD_LIBRARY_PATH"
        self.view = view = FileView.of(snapshot)
        self.listed = view.search_path(self.variable)
        # An unset LD_LIBRARY_PATH is usual, so there only a snapshot with no variables leaves it open.
        self.knows_path = bool(self.listed if view.windows else snapshot.env or snapshot.ld_conf is not None)

    @cached_property
    def _windows_root(self) -> str:
        return self.view.variable("SYSTEMROOT") or "C:\\Windows"

    @cached_property
    def _system32(self) -> str:
        listed = (entry for entry in self.listed if entry.lower().endswith(":\\windows\\system32"))
        return next(listed, self.view.join(self._windows_root, "System32"))

    @cached_property
    def saw_system(self) -> bool:
        """Whether a system library that the snapshot does not list is really absent."""
        if self.view.windows:
            return bool(self.view.variable("SYSTEMROOT")) or self.view.is_dir(self._system32)
        return self.snapshot.ld_conf is not None or self.snapshot.ld_cache is not None

    @property
    def is_collected(self) -> bool:
        """Whether any library that the snapshot does not list is absent. One written by hand lists few."""
        return bool(self.snapshot.looked_for or self.snapshot.driver_found_by)

    @cached_property
    def _python_directory(self) -> list[str]:
        python = self.snapshot.python
        return [self.view.parent(self.view.realpath(python.path))] if python else []

    @cached_property
    def _conda_libraries(self) -> list[str]:
        """The library folder of the conda environment that the interpreter is in, if it is in one."""
        view = self.view
        roots = (folder if view.windows else view.parent(folder) for folder in self._python_directory)
        folder = "Library/bin" if view.windows else "lib"
        return [view.join(root, folder) for root in roots if layouts.conda_prefix(view, root)]

    @cached_property
    def sites(self) -> list[str]:
        """Where TensorFlow and NVIDIA's wheels are installed."""
        view, python, installed = self.view, self.snapshot.python, self.snapshot.tensorflow
        if site := view.parent(installed.path) if installed else python and python.site_packages:
            return [site]
        # The snapshot does not say which packages are this Python's, so any may be.
        folders = {folder for folder, _ in view.entries if "-packages/nvidia/" in folder}
        return sorted({folder.rpartition("/nvidia/")[0] for folder in folders})

    def _run_paths(self, library: NeededLibrary) -> list[str]:
        """Those of the binary that loads it."""
        paths = self.needs.run_paths if library.run_paths is None else library.run_paths
        bases = {path: [""] if path.startswith("/") else self.sites for path in paths}
        return [self.view.normalise(self.view.join(base, path)) for path in paths for base in bases[path]]

    @cached_property
    def _has_rpath(self) -> bool:
        """An RPATH comes before LD_LIBRARY_PATH and brings the interpreter's along, unlike a RUNPATH."""
        known = self.needs.has_runpath
        return within(self.needs.version, rules().inherits_rpath) if known is None else not known

    def _ahead(self, library: NeededLibrary) -> list[str]:
        """What is searched before anything that the user can set."""
        if self.view.windows:
            return [*self._python_directory, self._system32, self.view.parent(self._system32)]
        return [*self._run_paths(library), *self._conda_libraries] if self._has_rpath else []

    @cached_property
    def _is_store_python(self) -> bool:
        python = self.snapshot.python
        return bool(python and "\\windowsapps\\" in self.view.key(python.path))

    def ignores_path(self, library: NeededLibrary) -> bool:
        """From 3.8, Python on Windows imports without PATH. What TensorFlow loads later still uses it,
        except under the Microsoft Store's Python."""
        python = self.snapshot.python
        if not self.view.windows or python is None:
            return False
        return self._is_store_python or (library.at_import and python.version >= _IGNORES_PATH_AT_IMPORT)

    def _built_with(self, file: str) -> str | None:
        """The file that a wheel of ours was built with, where it is installed and can be trusted."""
        usable = (self.view.split(path) for path in self.needs.preloads if path not in self.needs.untrusted)
        return self.view.find((folder for folder, name in usable if name.lower() == file.lower()), file)

    @cached_property
    def _pip_folders(self) -> list[str]:
        """Those of NVIDIA's packages that a wheel of ours prefers, as wheel/shipped/startup.py decides it."""
        folders = []
        for source in self.needs.pip_sources:
            version = version_or_none(self.snapshot.packages.get(source.package, ""))
            if not version or version.major != source.version.major:
                continue
            if version >= source.version or not self._built_with(source.library):
                folders += [self.view.join(site, each) for site in self.sites for each in source.folders]
        return folders

    def _offered(self, library: NeededLibrary) -> str | None:
        """What a wheel of ours gives for this name before the system is asked."""
        view, file = self.view, library.file
        if view.windows and self.needs.on_demand and not (library.at_import or self._is_store_python):
            return None  # It only adds to the end of PATH.
        own = view.find(self._pip_folders, file) or self._built_with(file)
        return own and view.find([*self.first, *self.listed, view.parent(own)], file)

    @cached_property
    def _forced_paths(self) -> list[str]:
        return re.findall(r"/[^ :]+", self.snapshot.env.get("LD_PRELOAD", ""))

    def forced(self, file: str) -> str | None:
        """LD_PRELOAD has loaded this already, under whichever of its names."""
        for path in self._forced_paths:
            named = self.view.find([self.view.parent(path)], file)
            if named and self.view.key(named) == self.view.key(path):
                return named
        return None

    def _system_folders(self, file: str) -> list[str]:
        cache, conf = self.snapshot.ld_cache, self.snapshot.ld_conf
        if cache is not None:
            cached = [self.view.parent(cache[file])] if file in cache else []
        else:
            cached = list(_USUAL_LD_CONF if conf is None else conf)
        multiarch = f"lib/{self.snapshot.arch}-linux-gnu"
        return [*cached, f"/{multiarch}", f"/usr/{multiarch}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]

    def _find(
        self,
        library: NeededLibrary,
        ahead: Sequence[str],
        run_paths: Sequence[str],
        *,
        sees_offer: bool = True,
    ) -> str | None:
        view, file = self.view, library.file
        if not view.folders_with(file):
            return None
        listed = [] if self.ignores_path(library) else self.listed
        return (
            self.forced(file)
            or (self._offered(library) if sees_offer else None)
            or view.find([*ahead, *self.first, *listed], file)
            or (self._built_with(file) if view.windows else None)
            or view.find(
                self._conda_libraries if view.windows else [*run_paths, *self._system_folders(file)], file
            )
        )

    def find(self, library: NeededLibrary) -> str | None:
        """The file that TensorFlow's own binary would get, if nothing had loaded one before."""
        return self._find(library, self._ahead(library), self._run_paths(library))

    def find_for(self, loader: str, file: str, sibling: str | None = None) -> str | None:
        """What one of NVIDIA's libraries gets: they look beside themselves, pip's in `sibling`."""
        view, library = self.view, NeededLibrary(file, at_import=False)
        if view.windows:
            return self.find(library)
        own = [view.parent(loader)]
        site, is_pips, _ = view.realpath(own[0]).rpartition("-packages/nvidia/")
        if is_pips and sibling:
            own.append(f"{site}-packages/{pip_folder(sibling)}")
        # One that a RUNPATH's binary took from LD_LIBRARY_PATH does not lie among the wheel's links.
        is_apart = self.needs.on_demand and not self._has_rpath and own[0] in (*self.first, *self.listed)
        return self._find(library, (), own, sees_offer=not is_apart)

    @cached_property
    def loaded(self) -> dict[str, str | None]:
        """Each name with its file, in the order of loading. A name that is loaded is not sought again."""
        found: dict[str, str | None] = {}
        cuda = None if self.view.windows else self.needs.cuda
        for library in self.needs.libraries:
            path = found[library.file] = found.get(library.file) or self.find(library)
            if path and cuda and (parsed := nvidia.parse_library_file(library.file)):
                for other in links_of(parsed[0], cuda):
                    file = linked_file(other, cuda)
                    found[file] = found.get(file) or self.find_for(path, file, other)
        return found

    def can_be_overtaken(self, path: str) -> bool:
        """Whether a directory put first on the search path would come before this file."""
        file = self.view.split(path)[1]
        library = NeededLibrary(file, at_import=False)
        ahead = self.view.find(self._ahead(library), file)
        return not self.forced(file) and (bool(self._offered(library)) or ahead is None)

    def is_stub(self, path: str) -> bool:
        """Such a file is for linking. It answers for the real library and fails every call."""
        view = self.view
        return any(view.split(view.parent(each))[1] == "stubs" for each in (path, view.realpath(path)))

    def copies(self, file: str) -> list[str]:
        """Every file of this name: those on the user's search path first."""
        view = self.view
        found: dict[str, str] = {}
        for folder in (*self.listed, *view.folders_with(file)):
            if path := view.find([folder], file):
                found.setdefault(view.key(path), path)
        return list(found.values())
