"""Gives a wheel the code that finds its CUDA, and tells that code what the build used."""

from __future__ import annotations

import ast
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from pprint import pformat

from tfrefit.wheel.archive import WheelArchive
from tfrefit.wheel.evidence import Evidence
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.nvidia_packages import pip_data_dirs, pip_sources
from tfrefit.wheel.preloads import linkage_of
from tfrefit.wheel.run_paths import system_copy

_SOURCE = Path(__file__).with_name("shipped") / "startup.py"
_MODULE = "_tf_refit_startup"
_IMPORT = f"from . import {_MODULE}\n".encode()


def _is_preamble(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
            return True
    return False


def _with_import(archive: WheelArchive, name: str) -> bytes:
    source = archive.read(name).removeprefix(BOM_UTF8) if name in archive.sizes else b""
    if _IMPORT in source:
        return source
    try:
        preamble = takewhile(_is_preamble, ast.parse(source).body)
    except (SyntaxError, ValueError) as error:
        raise archive.damaged(name, f"Python cannot read it: {error}") from error
    end = max((statement.end_lineno or 0 for statement in preamble), default=0)
    lines = [line + b"\n" for line in source.splitlines()]
    return b"".join([*lines[:end], _IMPORT, *lines[end:]])


def _unreachable_imports(evidence: Evidence, manifest: Manifest) -> Iterator[str]:
    """What is asked for by a binary that does not search the offered files, so it must be loaded first."""
    if evidence.os == "windows":  # From 3.8, Python imports without PATH.
        yield from (file for binary in evidence.loaded for file in binary.imports)
        return
    parts = [name for name in map(os.path.basename, manifest.preloads) if name.startswith("libcudnn_")]
    for path in manifest.preloads:
        name, linkage = os.path.basename(path), linkage_of(path)
        # cuDNN opens its parts in the order in which they need each other.
        if not linkage or name in parts:
            continue
        if not any(place.rstrip("/.") in ("$ORIGIN", "${ORIGIN}") for place in linkage.run_paths):
            wanted = (*linkage.imports, *parts) if name.startswith("libcudnn.") else linkage.imports
            yield from (file for file in wanted if not system_copy(file, manifest.arch))


def startup_members(archive: WheelArchive, evidence: Evidence, manifest: Manifest) -> dict[str, bytes]:
    """Writes the startup module and its import. From 1.15 to 2.1 they go into tensorflow_core."""
    package = archive.build_info_name().partition("/")[0]
    unreachable = set(map(str.lower, _unreachable_imports(evidence, manifest)))
    names = (PureWindowsPath(path).name for path in manifest.preloads)
    arguments = {
        "libraries": list(manifest.preloads),
        "at_once": [name for name in names if name.lower() in unreachable],
        "pip_sources": [asdict(each) | {"version": each.version.release} for each in pip_sources(manifest)],
        "data_dirs": list(filter(None, (manifest.cuda_data_dir, *pip_data_dirs(manifest)))),
        "compiled_in": evidence.toolkit_path,
    }
    code = f"{_SOURCE.read_text(encoding='utf-8')}\n\nstart(**{pformat(arguments, width=110)})\n"
    entry = f"{package}/__init__.py"
    return {f"{package}/{_MODULE}.py": code.encode(), entry: _with_import(archive, entry)}
