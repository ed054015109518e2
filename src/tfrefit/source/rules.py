"""The Bazel rule sets that a rehearsal loads: from a directory, or as the tree pins them."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.documents import fingerprint
from tfrefit.core.errors import RefitError
from tfrefit.core.home import Area
from tfrefit.source.archives import extract
from tfrefit.source.download import download
from tfrefit.source.model import SourceTree
from tfrefit.source.sealed import sealed
from tfrefit.source.tree import Reader, reader

# In the order that Bazel evaluates them, since a repository's first definition is the one in use.
_WORKSPACE_FILES = ("WORKSPACE", *(f"tensorflow/workspace{part}.bzl" for part in ("3", "2", "1", "0", "")))
_BOUNDARY_FILES = ("WORKSPACE", "WORKSPACE.bazel")
_USE_LOCAL = "Or give --rules a directory that has one subdirectory for each rule set."


@dataclass(frozen=True)
class Pin:
    urls: tuple[str, ...]
    sha256: str
    strip_prefix: str


def _strings(node: ast.expr | None, constants: dict[str, ast.expr]) -> list[str]:
    """The text that an attribute stands for, in the few forms that TensorFlow writes."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.Name(name) if name in constants:
            return _strings(constants[name], {})
        case ast.List(items) | ast.Call(ast.Name("tf_mirror_urls"), items):
            return [text for item in items for text in _strings(item, constants)]
        case ast.BinOp(left, ast.Add() | ast.Mod() as operator, right):
            pairs = [(a, b) for a in _strings(left, constants) for b in _strings(right, constants)]
            return [a + b if isinstance(operator, ast.Add) else a.replace("%s", b, 1) for a, b in pairs[:1]]
    return []


def _pins_in(text: str) -> Iterator[tuple[str, Pin]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Starlark has string escapes that Python frowns on.
        nodes = list(ast.walk(ast.parse(text)))
    constants = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for call in nodes:
        if isinstance(call, ast.Call) and "http_archive" in ast.unparse(call):
            given = {keyword.arg: _strings(keyword.value, constants) for keyword in call.keywords}
            name, sha256, top = ("".join(given.get(key, [])) for key in ("name", "sha256", "strip_prefix"))
            yield name, Pin((*given.get("url", []), *given.get("urls", [])), sha256, top)


def pins(read: Reader) -> dict[str, Pin]:
    """The archives that a tree's workspace files name. The files are parsed, never run."""
    found: dict[str, Pin] = {}
    for file in _WORKSPACE_FILES:
        try:
            found = dict(reversed(list(_pins_in(read(file) or "")))) | found
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise RefitError(
                f"Cannot parse the source's {file}: {error}.", f"Repair it. {_USE_LOCAL}"
            ) from error
    return found


def _downloaded(name: str, pin: Pin) -> Path:
    if not pin.urls or not re.fullmatch(r"[0-9a-f]{64}", pin.sha256):
        raise RefitError(
            f"The source names no plain address and sha256 for {name}.", f"Add them. {_USE_LOCAL}"
        )
    key = f"{name}-{fingerprint(pin.sha256, pin.strip_prefix)}"

    def fill(draft: Path) -> None:
        archive = Area.DOWNLOADS.path / key
        download(pin.urls, archive, sha256=pin.sha256)
        extract(archive, draft, pin.urls[0], top=pin.strip_prefix)
        # http_archive adds this file by itself, and local_repository wants it.
        if not any((draft / file).exists() for file in _BOUNDARY_FILES):
            (draft / "WORKSPACE").write_text(f'workspace(name = "{name}")\n')

    try:
        return sealed(Area.TOOLS.path / key, fill)
    except RefitError as error:
        raise RefitError(error.cause, f"{error.next_step} {_USE_LOCAL}") from error


def obtain_rules(tree: SourceTree, names: Iterable[str], local: str | None) -> dict[str, Path]:
    """A rule set that the tree does not pin comes with Bazel, and is left out unless `local` has it."""
    pinned = pins(reader(tree.path))
    if not local:
        return {name: _downloaded(name, pinned[name]) for name in names if name in pinned}
    places = {name: Path(local).resolve() / name for name in names}
    present = {name: place for name, place in places.items() if place.is_dir()}
    if lacking := [name for name in places if name not in present and (name in pinned or not present)]:
        raise RefitError(
            f"The rules directory {local} lacks {', '.join(lacking)}.",
            "Give it a subdirectory of each name, or leave --rules out to download what the source pins.",
        )
    return present
