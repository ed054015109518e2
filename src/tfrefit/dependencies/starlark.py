"""Evaluates a WORKSPACE far enough to see which repositories it declares.

Starlark is nearly a subset of Python, so Python runs it, without the names that reach a file or a program.
That is no sandbox: the build runs this tree's code anyway. A statement that needs what only Bazel knows is
passed over.
"""

from __future__ import annotations

import ast
import builtins
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, SimpleNamespace
from typing import Any

from tfrefit.core.errors import RefitError

MAIN = ""  # The tree itself, as a repository's name.
_OWN_NAME = "org_tensorflow"
_LOAD = re.compile(r"^load\((?:[^)#]|#[^\n]*\n)*\)", re.MULTILINE)
_RENAMED_SYMBOL = re.compile(r"""(\w+)\s*=\s*(["']\w+["'])""")
_FUNCTIONS = "all any bool dict enumerate float int len list max min range repr reversed sorted str tuple zip"
_BUILT_IN_RULES = (
    "git_repository", "http_archive", "http_file", "http_jar", "local_repository",
    "new_git_repository", "new_http_archive", "new_local_repository",
)  # fmt: skip
_STATEMENTS = (
    ast.Assign, ast.AugAssign, ast.Break, ast.Continue, ast.Expr, ast.For, ast.FunctionDef, ast.If,
    ast.Pass, ast.Return,
)  # fmt: skip
_PYTHON_ONLY = (ast.GeneratorExp, ast.Yield, ast.YieldFrom, ast.Await)
_TYPE_NAMES = {"str": "string"}


@dataclass(frozen=True)
class Declaration:
    rule: str  # Empty for a rule that is written in Starlark.
    attributes: Mapping[str, Any]
    # Where a label that names no repository belongs, by attribute. For the others, in the tree itself.
    label_homes: Mapping[str, str] = field(default_factory=dict)


def split_label(label: str, repository: str = MAIN, package: str = "") -> tuple[str, str, str]:
    """The repository, the package and the file that a label names from the given place."""
    named, absolute, rest = label.rpartition("//")
    place, colon, file = rest.rpartition(":")
    if not absolute:
        return repository, package, file
    repository = named.lstrip("@") if named else repository
    place, file = (place, file) if colon else (rest, posixpath.basename(rest))
    return MAIN if repository == _OWN_NAME else repository, place, file


class _Unknown:
    """Stands for a name that we cannot supply, and for all that is made from it."""

    def __call__(self, *arguments: object, **keywords: object) -> _Unknown:
        return self

    def __getattr__(self, name: str) -> _Unknown:
        return self

    def __iter__(self) -> Iterator[object]:
        return iter(())

    __add__ = __radd__ = __getitem__ = __call__

    def __bool__(self) -> bool:
        return False


_UNKNOWN = _Unknown()


class _AttributeTypes:
    """Starlark's `attr`. Each function returns its own name."""

    def __getattr__(self, name: str) -> Callable[..., str]:
        return lambda *_, **__: name


class _Tolerant(ast.NodeTransformer):
    """Lets each statement fail alone, and drops what could reach Python's own objects."""

    def visit(self, node: ast.AST) -> ast.AST:
        is_private = isinstance(node, ast.Attribute) and node.attr.startswith("_")
        if is_private or isinstance(node, _PYTHON_ONLY):
            return ast.copy_location(ast.Constant(None), node)
        if not isinstance(node, ast.stmt):
            return self.generic_visit(node)
        if not isinstance(node, _STATEMENTS):
            return ast.Pass()
        self.generic_visit(node)
        carry_on = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
        return ast.Try([node], [carry_on], [], [])


def _compile(text: str) -> tuple[CodeType, set[str]]:
    """The code, and the names that it uses."""
    # In a load, a plain name may follow a renamed one, which Python's grammar forbids.
    text = _LOAD.sub(lambda load: _RENAMED_SYMBOL.sub(r'("\1", \2)', load[0]), text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Starlark has string escapes that Python frowns on.
        module = ast.parse(text)
        names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
        _Tolerant().visit(module)
        return compile(ast.fix_missing_locations(module), "", "exec"), names


def _attribute(value: object, name: str, default: object = None) -> object:
    return default if name.startswith("_") else getattr(value, name, default)


class Workspace:
    """`read(workspace, repository, path)` gives a file's text, or None where it is not at hand."""

    def __init__(self, read: Callable[[Workspace, str, str], str | None]) -> None:
        self.declared: dict[str, Declaration] = {}
        self.loaded: set[str] = set()  # Repositories without which Bazel cannot read the WORKSPACE.
        self._read = read
        self._settled: set[str] = set()
        self._modules: dict[tuple[str, str], dict[str, Any]] = {}
        self._rules = {rule: partial(self._declare, rule, {}) for rule in _BUILT_IN_RULES}
        try:
            self._run(read(self, MAIN, "WORKSPACE") or "", MAIN, "", is_workspace=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise RefitError(f"Cannot parse the source's WORKSPACE: {error}.", "Repair it.") from error

    def _declare(self, rule: str, label_homes: Mapping[str, str], /, **attributes: Any) -> None:
        # A later declaration replaces an earlier one only if no load comes between them.
        if isinstance(name := attributes["name"], str) and name not in self._settled:
            self.declared[name] = Declaration(rule, attributes, label_homes)

    def _rule(
        self, repository: str, /, *_: object, attrs: object = None, **__: object
    ) -> Callable[..., None]:
        """Bazel resolves a label attribute in the WORKSPACE. Text becomes a label in the rule's own file."""
        types = attrs if isinstance(attrs, dict) else {}
        homes = {name: repository for name, kind in types.items() if str(kind).startswith("string")}
        return partial(self._declare, "", homes)

    def _maybe(self, repo_rule: Callable[..., None], name: str, **attributes: Any) -> None:
        if name not in self.declared:
            repo_rule(name=name, **attributes)

    def _module(self, repository: str, package: str, file: str) -> Mapping[str, Any]:
        if repository == "bazel_tools":
            return {**self._rules, "maybe": self._maybe}
        key = (repository, posixpath.join(package, file))
        if key not in self._modules:
            self.loaded.add(repository)
            self._modules[key] = {}
            try:
                self._modules[key] = self._run(self._read(self, *key) or "", repository, package)
            except (SyntaxError, ValueError, RefitError):
                return {}
        return self._modules[key]

    def _run(self, text: str, repository: str, package: str, *, is_workspace: bool = False) -> dict[str, Any]:
        code, used = _compile(text)
        names: dict[str, Any] = {}

        def load(label: str, *symbols: str | tuple[str, str]) -> None:
            if is_workspace:
                self._settled.update(self.declared)
            module = self._module(*split_label(label, repository, package))
            for symbol in symbols:
                local, original = (symbol, symbol) if isinstance(symbol, str) else symbol
                names[local] = module.get(original, _UNKNOWN)

        native = SimpleNamespace(
            **self._rules,
            existing_rules=lambda: {name: dict(each.attributes) for name, each in self.declared.items()},
            existing_rule=lambda name: name in self.declared or None,
        )
        names["__builtins__"] = {
            **dict.fromkeys(used, _UNKNOWN),
            **{name: getattr(builtins, name) for name in (*_FUNCTIONS.split(), "Exception")},
            **self._rules,
            "Label": lambda label: "@{}//{}:{}".format(*split_label(label, repository, package)),
            "attr": _AttributeTypes(),
            "getattr": _attribute,
            "hasattr": lambda value, name: _attribute(value, name) is not None,
            "load": load,
            "native": native,
            "repository_rule": partial(self._rule, repository),
            "struct": SimpleNamespace,
            "type": lambda value: _TYPE_NAMES.get(type(value).__name__, type(value).__name__),
        }
        exec(code, names)
        return names
