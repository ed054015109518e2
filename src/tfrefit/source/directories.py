"""Lists, hashes and copies directory trees, without following links."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB
from tfrefit.core.home import home
from tfrefit.core.stamps import Entry, remembered_digest, remembered_sha256
from tfrefit.source.limits import Tally

_CONFIGURE_OUTPUT = (".tf_configure.bazelrc", "tools/python_bin_path.sh", "tensorflow/tools/git/gen")
# From 1.7 to 1.12 configure.py imports its file by absolute path, which would lead back to the old one.
_OLD_IMPORT = re.compile(rb"(?m)^import (?!%workspace%).*\.tf_configure\.bazelrc\r?\n?")


def _is_build_link(name: str) -> bool:
    return bool(re.fullmatch(r"bazel-[^/]*|tensorflow/tools/git/gen/.*", name))


def _is_leftover(name: str, entry: os.DirEntry[str], our_home: str) -> bool:
    """Whether working in a checkout left this behind."""
    if entry.name in (".git", "__pycache__") or name in _CONFIGURE_OUTPUT or entry.path == our_home:
        return True
    if "/" in name:
        return False
    # On Windows Bazel's links are junctions, which only readlink or realpath tell from directories.
    if _is_build_link(name) and os.path.realpath(entry.path) != entry.path:
        return True
    return any(os.path.exists(os.path.join(entry.path, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def entries(root: Path, *, checkout: bool = False) -> list[Entry]:
    """Files and links, sorted, named from the root with "/". Of a user's `checkout`, only what is source."""
    found, tally, our_home = [], Tally(root), str(home())
    pending = [("", os.path.realpath(root))]
    while pending:
        prefix, directory = pending.pop()
        with os.scandir(directory) as children:
            for child in children:
                name = prefix + child.name
                if checkout and _is_leftover(name, child, our_home):
                    continue
                if child.is_dir(follow_symlinks=False):
                    tally.add(name, 0)
                    pending.append((name + "/", child.path))
                elif child.is_file(follow_symlinks=False) or child.is_symlink():
                    status = child.stat(follow_symlinks=False)
                    tally.add(name, status.st_size)
                    found.append((name, status))
    return sorted(found)


def _content(root: Path, name: str) -> Iterator[bytes]:
    with open(os.path.join(root, name), "rb", buffering=0) as file:
        while block := file.read(MIB):
            yield _OLD_IMPORT.sub(b"", block) if name == ".bazelrc" else block


def _link_target(root: Path, name: str) -> str:
    """Relative wherever it stays in the tree, so that a copy does not point back at the original."""
    target = os.readlink(root / name)
    if os.path.isabs(target) and Path(target).resolve().is_relative_to(root.resolve()):
        return Path(os.path.relpath(Path(target).resolve(), (root / name).parent.resolve())).as_posix()
    return target


def tree_sha256(directory: Path) -> str:
    """Hashes the source files' names, contents and executable bits."""
    whole = hashlib.sha256()
    for name, status in entries(directory, checkout=True):
        if stat.S_ISLNK(status.st_mode):
            kind, digest = b"l", hashlib.sha256(os.fsencode(_link_target(directory, name)))
        else:
            kind, digest = b"x" if status.st_mode & stat.S_IXUSR else b"f", hashlib.sha256()
            for block in _content(directory, name):
                digest.update(block)
        whole.update(kind + os.fsencode(name) + b"\0" + digest.digest())
    return whole.hexdigest()


def content_sha256(path: Path) -> str:
    """Hashes a file or a directory's source files, and remembers the result until one of them changes."""
    if not path.is_dir():
        return remembered_sha256(path)
    return remembered_digest(path, entries(path, checkout=True), lambda: tree_sha256(path))


class TreeWriter:
    """Writes many small files quickly, with no permission but the executable bit carried over."""

    _FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._made = {""}

    def make_directory(self, name: str) -> None:
        if name not in self._made:
            os.makedirs(os.path.join(self._root, name), exist_ok=True)
            self._made.add(name)

    def write(self, name: str, blocks: Iterable[bytes], *, executable: bool) -> None:
        self.make_directory(name.rpartition("/")[0])
        descriptor = os.open(os.path.join(self._root, name), self._FLAGS, 0o777 if executable else 0o666)
        with open(descriptor, "wb") as file:
            file.writelines(blocks)


def _bad_link(subject: object, name: str, fault: str) -> RefitError:
    return RefitError(f"The link {name!r} in {subject} {fault}.", "Remove it, or put the file in its place.")


def make_links(root: Path, links: Mapping[str, str], subject: object) -> None:
    """Call it last, once each link's parent directory exists."""
    links = {name: target for name, target in links.items() if not _is_build_link(name)}
    for name, target in links.items():
        reached = posixpath.normpath(posixpath.join(posixpath.dirname(name), target.replace("\\", "/")))
        if not target or "\0" in target or re.match(r"/|\.\.(/|$)", reached) or Path(target).anchor:
            raise _bad_link(subject, name, f"points outside it, to {target!r}")
        if os.path.lexists(root / name):
            raise _bad_link(subject, name, "has the name of another member")
    for name, target in links.items():
        try:
            (root / name).symlink_to(target, (root / name).parent.joinpath(target).is_dir())
        except OSError:
            if os.name != "nt":
                raise
            # Windows lets few users make links.
            if (original := (root / name).parent / target).is_file():
                shutil.copy(original, root / name)
    for name, target in links.items():  # One link can lead out by way of another.
        if not Path(os.path.realpath(root / name)).is_relative_to(root.resolve()):
            raise _bad_link(subject, name, f"points outside it, to {target!r}")


def copy_checkout(checkout: Path, directory: Path) -> None:
    """Copies, since a hard link would let the user's edits into the cache and ours into the checkout."""
    writer, links = TreeWriter(directory), {}
    for name, status in entries(checkout, checkout=True):
        if stat.S_ISLNK(status.st_mode):
            writer.make_directory(name.rpartition("/")[0])
            links[name] = _link_target(checkout, name)
        else:
            writer.write(name, _content(checkout, name), executable=bool(status.st_mode & stat.S_IXUSR))
    make_links(directory, links, checkout)
