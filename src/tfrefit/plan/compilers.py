"""Picks the host compiler, and whether nvcc or clang compiles the kernels."""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.version import Version

from tfrefit.core.settings import Settings
from tfrefit.core.versions import short
from tfrefit.machine import nvidia
from tfrefit.machine.model import Compiler, Machine
from tfrefit.plan.eras import Profile
from tfrefit.plan.limits import check_limits
from tfrefit.plan.model import CudaCompiler, Notes, refuse
from tfrefit.plan.paths import check_paths, forward_slashes
from tfrefit.plan.releases import Tested


@dataclass(frozen=True)
class Candidate:
    compiler: Compiler
    cuda_compiler: CudaCompiler
    obstacles: Notes  # Why the tools cannot work together at all.
    limits: Notes  # What TensorFlow's source has against it.


def describe(compiler: Compiler) -> str:
    return f"{'MSVC' if compiler.kind == 'msvc' else compiler.kind} {compiler.version}"


def generation(kind: str, version: Version) -> tuple[int, int]:
    """Equal within one gcc or clang major, and within one Visual Studio."""
    return version.major, version.minor // 10 if kind == "msvc" else 0


def is_tested(compiler: Compiler, tested: Tested) -> bool:
    kind = compiler.kind
    return kind == tested.compiler and generation(kind, compiler.version) == generation(
        kind, tested.compiler_version
    )


def _is_named(compiler: Compiler, name: str, machine: Machine) -> bool:
    """`--compiler` takes a path, a program's name, or a kind with or without a version: gcc, gcc-12."""

    def spelling(path: str) -> str:
        return forward_slashes(path, "windows").lower() if machine.os == "windows" else path

    wanted = spelling(name).removeprefix("./")
    paths = [spelling(path) for path in (compiler.path, compiler.real_path) if path]
    if any(path == wanted or (wanted[:1] != "/" and path.endswith(f"/{wanted}")) for path in paths):
        return True
    match = re.fullmatch(rf"{compiler.kind}[- ]?([0-9.]*)", name.lower())
    return match is not None and f"{compiler.version}.".startswith(f"{match[1]}." if match[1] else "")


def _obstacles(compiler: Compiler, cuda_compiler: CudaCompiler, cuda: Version, profile: Profile) -> Notes:
    tensorflow, name = f"TensorFlow {profile.version}", f"{describe(compiler)} ({compiler.path})"
    if cuda_compiler == "clang" and "clang-config" not in profile.traits:
        return refuse(f"{tensorflow} cannot compile CUDA code with clang on {profile.os}.", "Use nvcc.")
    if cuda_compiler == "nvcc" and compiler.kind == "clang" and "nvcc-clang-config" not in profile.traits:
        return refuse(f"{tensorflow} cannot pair nvcc with {name}.", "Use gcc, or --cuda-compiler clang.")
    if cuda_compiler == "nvcc" and not nvidia.accepts_compiler(cuda, compiler):
        limit = nvidia.compiler_limit(cuda, compiler.kind)
        return refuse(
            f"The nvcc of CUDA {short(cuda)} takes {limit}, and so rejects {name}.",
            f"Install {limit}, and name it with --compiler if it is not found.",
        )
    return check_paths("the compiler", [compiler.real_path or compiler.path], profile.os, "--compiler")


def _candidate(compiler: Compiler, cuda: Version, profile: Profile, wanted: str | None) -> Candidate:
    # With clang, upstream lets it compile the kernels too, until nvcc can be paired with it.
    pairs = "nvcc-clang-config" in profile.traits and nvidia.accepts_compiler(cuda, compiler)
    use_clang = wanted == "clang" if wanted else compiler.kind == "clang" and not pairs
    cuda_compiler: CudaCompiler = "clang" if use_clang else "nvcc"
    return Candidate(
        compiler,
        cuda_compiler,
        _obstacles(compiler, cuda_compiler, cuda, profile),
        check_limits(profile.version, profile.os, compiler.kind, str(compiler.version)),
    )


def _rank(candidate: Candidate, profile: Profile) -> tuple[object, ...]:
    """Lowest is best. Among equals, the machine's own order decides."""
    compiler, tested = candidate.compiler, profile.release.tested.get(profile.os)
    major, minor = generation(compiler.kind, compiler.version)
    return (
        bool(candidate.limits.problems),
        bool(candidate.limits.doubts),
        candidate.cuda_compiler == "clang",  # clang trails NVIDIA's toolkits, and nvcc comes with them.
        not (tested and is_tested(compiler, tested)),
        not (tested and compiler.kind == tested.compiler),
        not compiler.path.startswith("/usr/"),  # A conda compiler brings a C library of its own.
        -major,
        -minor,
    )


def _none_found(machine: Machine, cuda: Version, settings: Settings, kinds: tuple[str, ...]) -> Notes:
    if settings.compiler:
        found = ", ".join(f"{describe(each)} ({each.path})" for each in machine.compilers) or "none"
        return refuse(
            f"--compiler {settings.compiler} is no working {' or '.join(kinds)}. Found: {found}.",
            "Name one of those, or leave --compiler out.",
        )
    wanted = "clang" if kinds == ("clang",) else nvidia.compiler_limit(cuda, kinds[0])
    return refuse(f"No {' or '.join(kinds)} was found.", f"Install {wanted}, or name it with --compiler.")


def choose_compiler(
    machine: Machine, cuda: Version, profile: Profile, settings: Settings
) -> tuple[Candidate | None, Notes]:
    linux_kinds = ("clang",) if settings.cuda_compiler == "clang" else ("gcc", "clang")
    kinds = ("msvc",) if machine.os == "windows" else linux_kinds
    candidates = [
        _candidate(compiler, cuda, profile, settings.cuda_compiler)
        for compiler in machine.compilers
        if compiler.kind in kinds
        and (not settings.compiler or _is_named(compiler, settings.compiler, machine))
    ]
    if not candidates:
        return None, _none_found(machine, cuda, settings, kinds)
    usable = [candidate for candidate in candidates if not candidate.obstacles.problems]
    rejected = tuple(dict.fromkeys(problem for each in candidates for problem in each.obstacles.problems))
    if not usable:
        return None, Notes(problems=rejected)
    best = min(usable, key=lambda candidate: _rank(candidate, profile))
    compiler = best.compiler
    role = "compiles the kernels too" if best.cuda_compiler == "clang" else "this nvcc accepts it"
    reason = f"{describe(compiler)} ({compiler.real_path or compiler.path}): {role}."
    return best, Notes(reasons=(" ".join([reason, *(problem.cause for problem in rejected)]),))
