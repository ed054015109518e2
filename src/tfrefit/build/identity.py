"""A digest of the toolchain's contents. Bazel knows compilers by path alone, and would mix them up."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tfrefit.core.documents import fingerprint
from tfrefit.core.errors import RefitError
from tfrefit.core.files import sha256_of
from tfrefit.core.process import run
from tfrefit.core.stamps import remembered_digest
from tfrefit.plan.model import Recipe

_CUDA_PROGRAMS = ("bin/nvcc", "bin/ptxas", "bin/fatbinary", "bin/nvlink", "nvvm/bin/cicc")
# NVIDIA's, by name: they may lie in /usr/include, whose other files come and go.
_HEADERS = re.compile(
    r"cu(b|da|dnn|blas|fft|pti|rand|solver|sparse|tensor|Complex)|Nv|nv|nccl|crt$|thrust$|cccl$|Open(acc|mp)$"
    r"|cooperative_groups|(device|driver|generated|host|math|surface|texture|vector)_|sm_\d|mma\.h|fatbinary"
    r"|(builtin|library)_types|channel_descriptor|common_functions"
)


def _programs(recipe: Recipe) -> list[Path]:
    compiler = recipe.compiler.real_path or recipe.compiler.path
    required = [Path(path) for path in (compiler, recipe.cuda.nvcc, recipe.cuda.libdevice) if path]
    suffix = ".exe" if recipe.os == "windows" else ""
    helpers = [Path(recipe.cuda.root, program + suffix) for program in _CUDA_PROGRAMS]
    helpers += [Path(compiler).with_name(tool) for tool in ("as", "ld")]
    helpers += [Path(folder, tool) for folder in recipe.path_dirs for tool in ("as", "ld")]
    if recipe.compiler.kind == "gcc" and Path(compiler).is_file():
        helpers.append(Path(run([compiler, "-print-prog-name=cc1plus"]).stdout.strip()))
    return required + [helper for helper in helpers if helper.is_absolute() and helper.is_file()]


def _headers(folder: Path) -> Iterator[Path]:
    for entry in folder.glob("*"):
        if _HEADERS.match(entry.name):
            yield from entry.rglob("*") if entry.is_dir() else [entry]


def toolchain_digest(recipe: Recipe) -> str:
    """Equal on machines with equal installs, so that they can share a cache."""
    components = [part for part in (recipe.cudnn, recipe.nccl, recipe.tensorrt) if part]
    folders = {*recipe.cuda.include_dirs, *(part.include_dir for part in components if part.include_dir)}
    headers = sorted(header for folder in folders for header in _headers(Path(folder)))
    libraries = [*recipe.cuda.libraries.values(), *(part.library for part in components if part.library)]
    try:
        files = _programs(recipe) + [header for header in headers if header.is_file()]
        # Libraries run to gigabytes; their full names carry their versions.
        sizes = [(path, Path(path).resolve().name, Path(path).stat().st_size) for path in sorted(libraries)]
        listed = [(str(file), file.stat()) for file in files]
        contents = remembered_digest(files, listed, lambda: fingerprint([(f, sha256_of(f)) for f in files]))
    except FileNotFoundError as error:
        raise RefitError(
            f"{error.filename}, a part of the configured toolchain, is not there.",
            "Run `tf-refit configure` again on the machine that builds.",
        ) from error
    return fingerprint(contents, sizes, recipe.glibc)
