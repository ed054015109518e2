"""Gives a wheel the code that loads its CUDA, without touching a binary.

A run path would mean compressing gigabytes again, and would offer all else that a conda prefix holds.
"""

from __future__ import annotations

import ast
import struct
from codecs import BOM_UTF8
from itertools import takewhile
from pathlib import Path

from tfrefit.wheel.archive import WheelArchive
from tfrefit.wheel.evidence import Evidence
from tfrefit.wheel.manifest import Manifest

_SOURCE = Path(__file__).with_name("shipped") / "startup.py"
_MODULE = "_tf_refit_startup"
_IMPORT = f"from . import {_MODULE}\n".encode()
_RUNTIME = "_tf_refit_runtime.elf"
_CXX_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
_MACHINES = {"x86_64": (62, 0), "aarch64": (183, 0), "ppc64le": (21, 2)}  # e_machine and e_flags.
_NEEDED, _STRTAB, _SYMTAB, _STRSZ, _RPATH, _RUNPATH = 1, 5, 6, 10, 15, 29


def _runtime_library(evidence: Evidence) -> bytes:
    """A library with no code, which asks for the C++ runtime just as TensorFlow's own would have.

    Asked for through ctypes, a conda Python gives its own, which is often too old for the wheel.
    """
    first = evidence.loaded[0]
    search = ":".join(path for path in first.run_paths if path.startswith("/")) or "$ORIGIN"
    strings, tags = b"\0", []
    entries = [
        *((_NEEDED, name) for name in _CXX_RUNTIME),
        (_RUNPATH if first.has_runpath else _RPATH, search),
    ]
    for tag, text in entries:
        tags.append((tag, len(strings)))
        strings += text.encode() + b"\0"
    symbols = 64 + 3 * 56
    dynamic = symbols + 24
    text_start = dynamic + 16 * (len(tags) + 4)
    tags += [(_STRTAB, text_start), (_SYMTAB, symbols), (_STRSZ, len(strings)), (0, 0)]
    machine, flags = _MACHINES[first.arch]
    header = struct.pack("<7s9xHHI8xQ8xIHHH6x", b"\x7fELF\2\1\1", 3, machine, 1, 64, flags, 64, 56, 3)
    # PT_LOAD, PT_DYNAMIC, and the PT_GNU_STACK without which the stack would become executable.
    segments = [(1, 0, text_start + len(strings)), (2, dynamic, 16 * len(tags)), (0x6474E551, 0, 0)]
    table = b"".join(
        struct.pack("<II6Q", kind, 6, at, at, at, size, size, 1 << 16) for kind, at, size in segments
    )
    return header + table + bytes(24) + b"".join(struct.pack("<qQ", *tag) for tag in tags) + strings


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


def startup_members(archive: WheelArchive, evidence: Evidence, manifest: Manifest) -> dict[str, bytes]:
    """They go into the package that holds the code, which from 1.15 to 2.1 is tensorflow_core."""
    package = archive.build_info_name().partition("/")[0]
    libraries, members = list(manifest.preloads), {}
    if set(_CXX_RUNTIME) & set(libraries) and evidence.loaded and evidence.loaded[0].arch in _MACHINES:
        libraries.insert(0, f"./{_RUNTIME}")
        members[f"{package}/{_RUNTIME}"] = _runtime_library(evidence)
    # XLA_FLAGS reaches every child process, so it is set only where the binaries do not know the way.
    is_known = Path(manifest.cuda_data_dir or "") == Path(evidence.toolkit_path)
    data_dir = None if is_known else manifest.cuda_data_dir
    listed = "".join(f"    {library!a},\n" for library in libraries)
    code = f"{_SOURCE.read_text(encoding='utf-8')}\n\nstart([\n{listed}], {data_dir!a})\n"
    entry = f"{package}/__init__.py"
    return members | {f"{package}/{_MODULE}.py": code.encode(), entry: _with_import(archive, entry)}
