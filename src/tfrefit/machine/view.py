"""A snapshot's files and variables, seen by that machine's rules, on whatever machine this runs."""

from __future__ import annotations

import ntpath
import posixpath
import re

from tfrefit.machine.snapshot import Snapshot

_LINK_LIMIT = 40  # Linux's own.
_UNTIDY = re.compile(r"[\\/](?:[\\/]|\.\.?(?:[\\/]|$)|$)")


class FileView:
    """On Windows, letter case and the kind of slash do not matter. Results keep the snapshot's spelling."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.windows = snapshot.os == "windows"
        self.separator = "\\" if self.windows else "/"
        self._variables = {self._fold(name): value for name, value in snapshot.env.items()}
        self._links: dict[str, str] = {}
        self._texts: dict[str, str | None] = {}
        self._real: dict[str, str] = {}
        self._spelling: dict[str, str] = {}
        self._children: dict[str, dict[str, str]] = {}
        self.entries: list[tuple[str, str]] = []  # The real directory and the name of each file and link.
        # Shortest first, so that a link inside a linked directory lands in the real one.
        for path in sorted(snapshot.links, key=len):
            self._links[self._add(path)] = snapshot.links[path]
            self._real = {}
        for path, text in snapshot.files.items():
            self._texts[self._add(path)] = text
        self._real = {}

    def _fold(self, text: str) -> str:
        return text.lower() if self.windows else text

    def _add(self, path: str) -> str:
        directory, name = self.split(self.normalise(path))
        directory = self._follow(directory) if self._links else directory
        self.entries.append((directory, name))
        path = self.join(directory, name)
        key = self._fold(path)
        while name:
            self._spelling.setdefault(self._fold(path), path)
            siblings = self._children.setdefault(self._fold(directory), {})
            known = bool(siblings)
            siblings.setdefault(self._fold(name), name)
            if known:
                break
            path = directory
            directory, name = self.split(path)
        return key

    def normalise(self, path: str) -> str:
        if self.windows:
            path = path.strip().strip('"').replace("/", "\\")
        if _UNTIDY.search(path):
            return ntpath.normpath(path) if self.windows else posixpath.normpath(path).replace("//", "/")
        return path

    def split(self, path: str) -> tuple[str, str]:
        """The directory and the name. The name of a root is empty."""
        directory, separator, name = path.rpartition(self.separator)
        if not directory or (self.windows and directory[-1] == ":"):
            directory += separator
        return directory, name

    def parent(self, path: str) -> str:
        return self.split(path)[0]

    def join(self, directory: str, *parts: str) -> str:
        """Parts may hold forward slashes on either system."""
        path = f"{directory.rstrip(self.separator)}/{'/'.join(parts)}" if directory else "/".join(parts)
        return path.replace("/", "\\") if self.windows else path

    def is_absolute(self, path: str) -> bool:
        return path[1:3] in (":\\", ":/") or path[:2] in ("\\\\", "//") if self.windows else path[:1] == "/"

    def _follow(self, path: str, hops: int = 0) -> str:
        if (real := self._real.get(path)) is not None:
            return real
        directory, name = self.split(path)
        real = path
        if name and directory and path.count(self.separator) < _LINK_LIMIT * 2:
            directory = self._follow(directory, hops)
            real = self.join(directory, name)
            target = self._links.get(self._fold(real))
            if target is not None and hops < _LINK_LIMIT:
                self._real[path] = real  # Ends a loop of links.
                target = target if self.is_absolute(target) else self.join(directory, target)
                real = self._follow(self.normalise(target), hops + 1)
        self._real[path] = real
        return real

    def key(self, path: str) -> str:
        """Equal for any two paths to the same file."""
        path = self.normalise(path)
        return self._fold(self._follow(path) if self._links else path)

    def realpath(self, path: str) -> str:
        return self._spelling.get(self.key(path)) or self._follow(self.normalise(path))

    def exists(self, path: str) -> bool:
        key = self.key(path)
        return key in self._texts or key in self._children

    def is_dir(self, path: str) -> bool:
        return self.key(path) in self._children

    def read(self, path: str) -> str:
        """The lines of the file that the snapshot keeps, if any."""
        return self._texts.get(self.key(path)) or ""

    def listdir(self, directory: str) -> list[str]:
        return sorted(self._children.get(self.key(directory), {}).values())

    def find(self, directories: list[str] | tuple[str, ...], name: str) -> str | None:
        """The file of this name in the first directory that has one. A broken link is no file."""
        folded = self._fold(name)
        for directory in directories:
            spelt = self._children.get(self.key(directory), {}).get(folded)
            if spelt and self.exists(path := self.join(self.normalise(directory), spelt)):
                return path
        return None

    def contains(self, directory: str, path: str) -> bool:
        """Whether `path` is the directory or lies under it."""
        return (self.key(path) + self.separator).startswith(
            self.key(directory).rstrip(self.separator) + self.separator
        )

    def variable(self, name: str) -> str | None:
        return self._variables.get(self._fold(name))

    def search_path(self, variable: str) -> list[str]:
        """The directories in a variable like PATH, in order."""
        entries = (self.variable(variable) or "").split(";" if self.windows else ":")
        return [self.normalise(entry) for entry in entries if entry.strip()]
