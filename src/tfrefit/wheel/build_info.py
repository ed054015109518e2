"""build_info.py of every era, read with `ast` and written from literals. It is never executed."""

from __future__ import annotations

import ast
import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from tfrefit.wheel.package import Malformed, Package

SIZE_LIMIT = 64 * 1024
_DICTIONARY = "build_info"
_HARMLESS_IMPORT = re.compile(
    r"from __future__ import [\w, ]+|import collections|from collections import OrderedDict"
)


@dataclass(frozen=True)
class BuildInfo:
    variables: Mapping[str, object]  # Up to 2.2.
    dictionary: Mapping[str, object] | None = None  # From 2.3.
    ordered: bool = False
    preamble: tuple[str, ...] = ()  # The licence, the docstring and the imports.
    code_lines: tuple[int, ...] = ()  # Statements that no generator writes, and whose effect is unknown.

    @property
    def values(self) -> dict[str, object]:
        return {**self.variables, **(self.dictionary or {})}

    def updated(self, changes: Mapping[str, object]) -> BuildInfo:
        if self.dictionary is None:
            return replace(self, variables={**self.variables, **changes})
        variables = {key: changes.get(key, value) for key, value in self.variables.items()}
        return replace(self, variables=variables, dictionary={**self.dictionary, **changes})


def is_plain(value: object) -> bool:
    """Text, a number, a truth value, None, or a flat list of them."""
    items: Sequence[Any] = value if isinstance(value, (list, tuple)) else [value]
    return all(
        type(item) in (str, bool, type(None)) or (type(item) in (int, float) and abs(item) < 1 << 63)
        for item in items
    )


def _literal(node: ast.expr) -> object:
    value = ast.literal_eval(node)
    if not is_plain(value):
        raise ValueError("not a plain value")
    return value


def _dictionary(node: ast.expr) -> dict[str, object]:
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("collections.OrderedDict", "OrderedDict"):
        (node,) = [*node.args, *(keyword.value for keyword in node.keywords)]
    entries = dict(ast.literal_eval(node))
    if not all(isinstance(key, str) and is_plain(value) for key, value in entries.items()):
        raise ValueError("not a dictionary of plain values")
    return entries


def _read_statement(info: BuildInfo, statement: ast.stmt) -> BuildInfo:
    """Raises ValueError or TypeError at code."""
    match statement:
        case ast.Expr(value=ast.Constant(value=str())):
            docstring = ast.unparse(ast.Module([statement], []))
            text = docstring if docstring.isascii() else ascii(ast.literal_eval(docstring))
            return replace(info, preamble=(*info.preamble, text))
        case ast.Import() | ast.ImportFrom() if _HARMLESS_IMPORT.fullmatch(ast.unparse(statement)):
            return replace(info, preamble=(*info.preamble, ast.unparse(statement)))
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if name == _DICTIONARY:
            return replace(info, dictionary=_dictionary(value), ordered=isinstance(value, ast.Call))
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return replace(info, variables={**info.variables, name: _literal(value)})
        case ast.Assign(
            targets=[ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(key)))], value=value
        ) if name == _DICTIONARY and info.dictionary is not None:
            return replace(info, dictionary={**info.dictionary, key: _literal(value)})
    raise ValueError("not an assignment")


def _licence(source: bytes) -> tuple[str, ...]:
    comments = takewhile(
        lambda line: line.startswith(b"#"), source.removeprefix(BOM_UTF8).lstrip().splitlines()
    )
    # A coding line would change how the values are read: in UTF-7, "+ACc-" is a quote.
    return tuple(line.decode() for line in comments if line.isascii() and b"coding" not in line)


def parse_build_info(source: bytes) -> BuildInfo:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Windows paths with unknown escapes.
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Malformed(f"Python cannot read it, so the import fails: {error}") from error
    info = BuildInfo({}, preamble=_licence(source))
    for statement in module.body:
        try:
            info = _read_statement(info, statement)
        except (ValueError, TypeError, RecursionError):
            info = replace(info, code_lines=(*info.code_lines, statement.lineno))
    return info


def read_build_info(package: Package) -> BuildInfo:
    name = package.build_info_name()
    try:
        info = parse_build_info(package.read(name, SIZE_LIMIT))
    except Malformed as error:
        raise package.damaged(name, str(error)) from error
    if not info.values:
        raise package.damaged(name, "it sets no plain value")
    return info


def render_build_info(info: BuildInfo) -> bytes:
    """The values, which must be plain, in the form they came in. Code is left out."""
    lines = list(info.preamble)
    if info.ordered and "import collections" not in lines:
        lines.append("import collections")
    lines += ["", *(f"{name} = {value!a}" for name, value in info.variables.items())]
    if info.dictionary is not None:
        pairs = sorted(info.dictionary.items())
        literal = f"collections.OrderedDict({pairs!a})" if info.ordered else ascii(dict(pairs))
        lines.append(f"{_DICTIONARY} = {literal}")
    return "\n".join([*lines, ""]).encode()
