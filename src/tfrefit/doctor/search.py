"""Where each system looks for a library, in its own order."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

from packaging.version import Version

from tfrefit.core.versions import within
from tfrefit.doctor.model import rules
from tfrefit.machine import layouts
from tfrefit.machine.model import OperatingSystem
from tfrefit.machine.snapshot import FORMAT, Snapshot
from tfrefit.machine.view import FileView
from tfrefit.wheel.model import NeededLibrary, Needs

_IGNORES_PATH_AT_IMPORT = Version("3.8")
# What a distribution's own ld.so.conf lists, for a snapshot that does not say.
_USUAL_LD_CONF = ("/usr/local/lib", "/usr/lib/wsl/lib")


@lru_cache(maxsize=256)
def _view(os: OperatingSystem, *tables: tuple[tuple[str, Any], ...]) -> FileView:
    """Cached, since a machine is examined many times, and a lab's machines are copies of a few disks."""
    env, files, links = map(dict, tables)
    return FileView(Snapshot(FORMAT, os, env=env, files=files, links=links))


class Search:
    """The loader of one machine as one wheel meets it. `first` tries out a path fix."""

    def __init__(self, snapshot: Snapshot, needs: Needs, first: tuple[str, ...] = ()) -> None:
        self.snapshot, self.needs, self.first = snapshot, needs, first
        self.variable = "PATH" if snapshot.os == "windows" else "LD_LIBRARY_PATH"
        env = (pair for pair in snapshot.env.items() if pair[0].upper() in (self.variable, "SYSTEMROOT"))
        tables = (env, snapshot.files.items(), snapshot.links.items())
        self.view = view = _view(snapshot.os, *map(tuple, tables))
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
    def _run_paths(self) -> list[str]:
        """The wheel's own, which lead to NVIDIA's pip packages."""
        view, python, installed = self.view, self.snapshot.python, self.snapshot.tensorflow
        if site := view.parent(installed.path) if installed else python and python.site_packages:
            sites = [site]
        else:
            # The snapshot does not say which packages are this Python's, so any may be.
            folders = {folder for folder, _ in view.entries if "-packages/nvidia/" in folder}
            sites = sorted({folder.rpartition("/nvidia/")[0] for folder in folders})
        absolute = [path for path in self.needs.run_paths if path.startswith("/")]
        relative = [path for path in self.needs.run_paths if path not in absolute]
        return [view.join(site, path) for site in sites for path in relative] + absolute

    @cached_property
    def _ahead(self) -> list[str]:
        """What is searched before anything that the user can set."""
        if self.view.windows:
            return [*self._python_directory, self._system32, self.view.parent(self._system32)]
        return self._conda_libraries if within(self.needs.version, rules().inherits_rpath) else []

    def ignores_path(self, library: NeededLibrary) -> bool:
        """From 3.8, Python on Windows imports without PATH. What TensorFlow loads later still uses it,
        except under the Microsoft Store's Python."""
        python = self.snapshot.python
        if not self.view.windows or python is None:
            return False
        is_from_store = "\\windowsapps\\" in python.path.lower().replace("/", "\\")
        return is_from_store or (library.at_import and python.version >= _IGNORES_PATH_AT_IMPORT)

    def _preloaded(self, file: str) -> str | None:
        """A wheel of ours loads this by its path, before the system is asked, where it is installed."""
        view = self.view
        folders = (
            folder for folder, name in map(view.split, self.needs.preloads) if name.lower() == file.lower()
        )
        own = view.find(folders, file)
        return own and view.find([*self.first, *self.listed, view.parent(own)], file)

    def find(self, library: NeededLibrary) -> str | None:
        """The file that would be loaded."""
        view, file = self.view, library.file
        if found := self._preloaded(file):
            return found
        listed = [] if self.ignores_path(library) else self.listed
        if found := view.find([*self._ahead, *self.first, *listed], file):
            return found
        if view.windows:
            return view.find(self._conda_libraries, file)
        cache, conf = self.snapshot.ld_cache, self.snapshot.ld_conf
        if cache is not None:
            cached = [view.parent(cache[file])] if file in cache else []
        else:
            cached = list(_USUAL_LD_CONF if conf is None else conf)
        multiarch = f"lib/{self.snapshot.arch}-linux-gnu"
        built_in = [f"/{multiarch}", f"/usr/{multiarch}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
        return view.find([*self._run_paths, *cached, *built_in], file)

    def can_be_overtaken(self, path: str) -> bool:
        """Whether a directory put first on the search path would come before this file."""
        file = self.view.split(path)[1]
        return bool(self._preloaded(file)) or self.view.find(self._ahead, file) is None

    def copies(self, file: str) -> list[str]:
        """Every file of this name: those on the user's search path first."""
        view, folded = self.view, file.lower()
        elsewhere = (folder for folder, name in view.entries if name.lower() == folded)
        found: dict[str, str] = {}
        for folder in (*self.listed, *elsewhere):
            if path := view.find([folder], file):
                found.setdefault(view.key(path), path)
        return list(found.values())
