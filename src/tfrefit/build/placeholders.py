"""Stand-ins for repositories that BUILD files load but a rehearsal's targets never use."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_LOAD = re.compile(r"^load\((?:[^)#]|#[^\n]*\n)*\)", re.MULTILINE)


def _loads(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each load statement's label, and the names that it takes from there."""
    for statement in _LOAD.findall(text):
        words = [node.value for node in ast.walk(ast.parse(statement)) if isinstance(node, ast.Constant)]
        yield str(words[0]), [str(word) for word in words[1:]]


def _split(label: str, package: str) -> tuple[str, str, str]:
    """A label's repository, package and file."""
    repository, absolute, rest = label.rpartition("//")
    place, _, file = rest.rpartition(":")
    return repository.lstrip("@"), place if absolute else package, file


def placeholder_files(tree: Path, loaded: Iterable[str], real: Collection[str]) -> dict[str, str]:
    """Path, starting with the repository's name -> content."""
    wanted: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    pending = [(posixpath.dirname(path), posixpath.basename(path)) for path in loaded]
    seen = set(pending)
    while pending:
        package, file = pending.pop()
        if not (path := tree / package / file).is_file():
            continue
        for label, names in _loads(path.read_text(encoding="utf-8")):
            repository, place, name = _split(label, package)
            if repository in ("", "org_tensorflow"):
                if (place, name) not in seen:
                    seen.add((place, name))
                    pending.append((place, name))
            elif repository not in real:
                wanted[repository, place, name].update(names)

    return {
        posixpath.join(*file): "".join(
            f"def {name}(*args, **kwargs):\n    return []\n\n" for name in sorted(names)
        )
        for file, names in wanted.items()
    }
