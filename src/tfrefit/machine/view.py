"""A snapshot's files and variables, seen by that machine's rules, on whatever machine this runs."""

from __future__ import annotations

import ntpath
import posixpath
import re
from collections.abc import Callable, Iterable
from copy import copy
from functools import lru_cache
from typing import Any

from tfrefit.machine.model import OperatingSystem
from tfrefit.machine.snapshot import FORMAT, Snapshot

_LINK_LIMIT = 40  # Linux's own.
_BARE_NAME = re.compile(r"\w[\w.+-]*")
_UNTIDY = re.compile(r"[\\/](?:[\\/]|\.\.?(?:[\\/]|$)|$)")


class _Node:
    """A file, a link or a directory."""

    __slots__ = ("children", "path", "target", "text")

    def __init__(self, path: str) -> None:
        self.path = path
        self.children: dict[str, _Node] = {}
        self.target: str | None = None
        self.text: str | None = None


class FileView:
    """On Windows, letter case and the kind of slash do not matter. Results keep the snapshot's spelling."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.windows = snapshot.os == "windows"
        self.separator = "\\" if self.windows else "/"
        self.entries: list[tuple[str, str]] = []  # The real directory and the name of each file and link.
        self._fold: Callable[[str], str] = str.lower if self.windows else str
        self._take_variables(snapshot)
        self._folders: dict[str, list[str]] = {}
        self._top = _Node("")
        self._known: dict[str, _Node | None] = {}
        # Shortest first, so that a link inside a linked directory lands in the real one.
        for path in sorted(snapshot.links, key=len):
            self._add(path).target = snapshot.links[path]
        for path, text in snapshot.files.items():
            self._add(path).text = text

    @staticmethod
    def of(snapshot: Snapshot) -> FileView:
        """Quick for a disk seen before: a machine is examined often, and a lab's are copies of a few."""
        view = copy(_disk(snapshot.os, tuple(snapshot.files.items()), tuple(snapshot.links.items())))
        view._take_variables(snapshot)
        return view

    def _take_variables(self, snapshot: Snapshot) -> None:
        self._variables = {self._fold(name): value for name, value in snapshot.env.items()}

    def _add(self, path: str) -> _Node:
        directory, name = self.split(self.normalise(path))
        parent = self._known.get(directory) or self._walk(directory, create=True) or _Node(directory)
        self._known[directory] = parent
        self.entries.append((parent.path, name))
        self._folders.setdefault(name.lower(), []).append(parent.path)
        return self._child(parent, name)

    def _child(self, parent: _Node, name: str) -> _Node:
        folded = self._fold(name)
        if (node := parent.children.get(folded)) is None:
            is_top = parent.path[-1:] in ("", self.separator)
            path = parent.path + name if is_top else parent.path + self.separator + name
            node = parent.children[folded] = _Node(path)
        return node

    def _walk(self, path: str, *, create: bool = False) -> _Node | None:
        """What a tidy path leads to. Nothing, if a link on the way is broken or loops."""
        directory, name = self.split(path)
        start = self._known.get(directory) if name else None
        node, pending, hops = start or self._top, [name] if start else self._parts(path), 0
        while pending:
            name = pending.pop()
            child = self._child(node, name) if create else node.children.get(self._fold(name))
            if child is None or hops > _LINK_LIMIT:
                return None
            if child.target is None:
                node = child
            elif _BARE_NAME.fullmatch(child.target):
                pending.append(child.target)
                hops += 1
            else:
                pending += self._parts(self._destination(child))
                node, hops = self._top, hops + 1
        return node

    def _parts(self, path: str) -> list[str]:
        """The root or drive and then each name, in reverse."""
        names = path.lstrip(self.separator).split(self.separator)
        lead = path[: len(path) - len(path.lstrip(self.separator))]
        if not lead and names[0].endswith(":"):
            names[0] += self.separator
        return [name for name in reversed([lead, *names]) if name]

    def _destination(self, link: _Node) -> str:
        target = link.target or ""
        return self.normalise(
            target if self.is_absolute(target) else self.join(self.parent(link.path), target)
        )

    def _node(self, path: str) -> _Node | None:
        if path not in self._known:
            self._known[path] = self._walk(self.normalise(path)) if path else None
        return self._known[path]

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
        if directory and directory[-1] != self.separator:
            directory += self.separator
        path = directory + "/".join(parts)
        return path.replace("/", "\\") if self.windows else path

    def is_absolute(self, path: str) -> bool:
        return path[1:3] in (":\\", ":/") or path[:2] in ("\\\\", "//") if self.windows else path[:1] == "/"

    def realpath(self, path: str) -> str:
        """Follows every link, as far as the path exists."""
        if node := self._node(path):
            return node.path
        path = self.normalise(path)
        for _ in range(_LINK_LIMIT):
            node, pending = self._top, self._parts(path)
            while pending and node.target is None and (child := node.children.get(self._fold(pending[-1]))):
                node = child
                pending.pop()
            known = node.path if node.target is None else self._destination(node)
            path = self.join(known, *reversed(pending)) if pending else known
            if node.target is None:
                break
        return path

    def key(self, path: str) -> str:
        """Equal for any two paths to the same file."""
        return self._fold(self.realpath(path))

    def exists(self, path: str) -> bool:
        return self._node(path) is not None

    def is_dir(self, path: str) -> bool:
        node = self._node(path)
        return node is not None and bool(node.children)

    def read(self, path: str) -> str:
        """The lines of the file that the snapshot keeps, if any."""
        node = self._node(path)
        return (node and node.text) or ""

    def listdir(self, directory: str) -> list[str]:
        node = self._node(directory)
        if node and self.windows:
            return sorted(self.split(child.path)[1] for child in node.children.values())
        return sorted(node.children) if node else []

    def folders_with(self, name: str) -> list[str]:
        """The real directories that hold a file or link of this name, in any letter case."""
        return self._folders.get(name.lower(), [])

    def find(self, directories: Iterable[str], name: str) -> str | None:
        """The file of this name in the first directory that has one. A broken link is no file."""
        folded = self._fold(name)
        for directory in directories:
            node = self._node(directory)
            child = node.children.get(folded) if node else None
            if node and child and (child.target is None or self._node(child.path)):
                is_real = node.path == directory
                return (
                    child.path if is_real else self.join(self.normalise(directory), self.split(child.path)[1])
                )
        return None

    def subdirectories(self, directory: str, relatives: Iterable[str]) -> list[str]:
        """The real paths of those that exist. Each is written with forward slashes."""
        start, found = self._node(directory), []
        for relative in relatives if start else ():
            node = start
            for name in self._fold(relative).split("/"):
                node = node.children.get(name) if node else None
                if node and node.target is not None:
                    node = self._node(node.path)
            if node and node.children:
                found.append(node.path)
        return found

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


@lru_cache(maxsize=256)
def _disk(os: OperatingSystem, *tables: tuple[tuple[str, Any], ...]) -> FileView:
    files, links = map(dict, tables)
    return FileView(Snapshot(FORMAT, os, files=files, links=links))
