"""Picks the host compiler, and whether nvcc or clang compiles the kernels."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from packaging.version import Version

from tfrefit.core.request import Request
from tfrefit.core.versions import Capability, short
from tfrefit.machine import nvidia
from tfrefit.machine.model import Compiler, Machine, OperatingSystem
from tfrefit.plan.eras import Profile
from tfrefit.plan.known_builds import Way, check_platform, check_version, distance, generation, platform_of
from tfrefit.plan.limits import check_limits
from tfrefit.plan.model import CudaCompiler, Notes, past_limit, refuse
from tfrefit.plan.paths import check_paths, forward_slashes
from tfrefit.plan.windows import check_studio
from tfrefit.releases import Tested, described_like


@dataclass(frozen=True)
class Candidate:
    compiler: Compiler
    cuda_compiler: CudaCompiler
    obstacles: Notes  # Why the tools cannot work together at all.
    limits: Notes = field(
        default_factory=Notes
    )  # What TensorFlow's source and the known builds say against it.

    @property
    def way(self) -> Way | None:
        if self.cuda_compiler == "none":
            return None
        if self.compiler.kind == "clang":
            return "clang alone" if self.cuda_compiler == "clang" else "clang and nvcc"
        return "gcc and nvcc" if self.compiler.kind == "gcc" else None


def describe(compiler: Compiler) -> str:
    return f"{'MSVC' if compiler.kind == 'msvc' else compiler.kind} {compiler.version}"


def _is_condas(compiler: Compiler) -> bool:
    """Such a compiler brings an old C library of its own."""
    return "-conda" in (compiler.real_path or compiler.path)


def is_tested(compiler: Compiler, tested: Tested) -> bool:
    kind = compiler.kind
    return kind == tested.compiler and generation(kind, compiler.version) == generation(
        kind, tested.compiler_version
    )


def is_named(compiler: Compiler, name: str, os: OperatingSystem) -> bool:
    """`--compiler` takes a path, a program's name, or a kind with or without a version: gcc, gcc-12."""

    def spelling(path: str) -> str:
        return forward_slashes(path, "windows").lower() if os == "windows" else path

    wanted = re.sub(r"^(\.\./)+", "", posixpath.normpath(spelling(name)))
    paths = [spelling(path) for path in (compiler.path, compiler.real_path) if path]
    if any(path == wanted or (wanted[:1] != "/" and path.endswith(f"/{wanted}")) for path in paths):
        return True
    match = re.fullmatch(rf"{compiler.kind}[-\s]?([0-9.]*)", name.lower())
    return match is not None and f"{compiler.version}.".startswith(f"{match[1]}." if match[1] else "")


def _program(compiler: Compiler) -> str:
    return f"{describe(compiler)} ({compiler.real_path or compiler.path})"


def _against_clang(compiler: Compiler, capabilities: tuple[Capability, ...], profile: Profile) -> Notes:
    if "clang-config" not in profile.traits:
        return refuse(f"TensorFlow {profile.version} has no --config=cuda_clang.", "Use nvcc with gcc.")
    for capability in reversed(capabilities):
        if compiler.version.major < (first := nvidia.first_clang_for(capability)):
            return past_limit(
                f"{_program(compiler)} cannot compile kernels for compute capability {capability}.",
                f"Install clang {first} or newer, or use nvcc with gcc.",
            )
    return Notes()


def _against_nvcc(compiler: Compiler, cuda: Version, profile: Profile) -> Notes:
    if compiler.kind == "clang" and "nvcc-clang-config" not in profile.traits:
        return refuse(
            f"TensorFlow {profile.version} cannot pair nvcc with {_program(compiler)}.",
            "Use gcc, or --cuda-compiler clang.",
        )
    if nvidia.accepts_compiler(cuda, compiler):
        return Notes()
    limit = nvidia.compiler_limit(cuda, compiler.kind)
    takes = f"The nvcc of CUDA {short(cuda)} takes {limit}"
    if compiler.kind != "clang":
        return past_limit(
            f"{takes}, and so rejects {_program(compiler)}.",
            f"Install {limit}, and name it with --compiler if it is not found.",
        )
    # TensorFlow's wrapper around nvcc switches that check off, and upstream's own pair needs it to.
    tested = described_like(profile.version).tested["linux"]
    if compiler.version.major <= tested.compiler_version.major and cuda >= tested.cuda:
        return Notes()
    doubt = f"{takes}: TensorFlow switches that check off, but no build with {describe(compiler)} is known."
    return Notes(doubts=(doubt,))


def _against_glibc(machine: Machine, candidate: Candidate, cuda: Version | None, profile: Profile) -> Notes:
    if profile.os != "linux" or not machine.glibc or _is_condas(candidate.compiler):
        return Notes()
    notes = check_version(profile.version, profile.os, "glibc", machine.glibc)
    because = cuda and nvidia.why_nvcc_fails(cuda, machine.glibc, machine.arch)
    if cuda and because and candidate.cuda_compiler == "nvcc":
        doubt = (
            f"The nvcc of CUDA {short(cuda)} fails on glibc {machine.glibc}: {because}. Its packager may "
            "have mended that, which `tf-refit preflight` finds out in seconds."
        )
        return Notes(doubts=(doubt,)) + notes
    return notes


def _candidate(
    machine: Machine,
    compiler: Compiler,
    cuda_compiler: CudaCompiler,
    cuda: Version | None,
    capabilities: tuple[Capability, ...],
    profile: Profile,
) -> Candidate:
    version, os, tools = profile.version, profile.os, Notes()
    if cuda and cuda_compiler == "nvcc":
        tools = _against_nvcc(compiler, cuda, profile)
    elif cuda:
        tools = _against_clang(compiler, capabilities, profile)
    paths = check_paths("the compiler", [compiler.real_path or compiler.path], os, "--compiler")
    found = Candidate(
        compiler, cuda_compiler, Notes(tools.problems) + paths + check_studio(compiler, profile)
    )
    limits = check_limits(version, os, compiler.kind, str(compiler.version), cuda=cuda, way=found.way)
    limits += Notes(doubts=tools.doubts) + _against_glibc(machine, found, cuda, profile)
    if cuda:
        limits += check_platform(version, os, platform_of(machine, capabilities), found.way)
    return replace(found, limits=limits)


def _cuda_compilers(compiler: Compiler, profile: Profile, wanted: str | None) -> list[CudaCompiler]:
    """Those that may compile the kernels beside this host compiler."""
    if compiler.kind != "clang" or wanted == "nvcc":
        return ["nvcc"]
    # Before 2.18 upstream lets clang compile the kernels, and pairing it with nvcc is reported to fail.
    return ["clang", "nvcc"] if "hermetic-cuda" in profile.traits and not wanted else ["clang"]


def _rank(
    candidate: Candidate, profile: Profile, lacks_parts: Callable[[Candidate], bool]
) -> tuple[int, ...]:
    """Lowest is best. Among equals the machine's order decides: CC, then PATH."""
    compiler, tested = candidate.compiler, profile.release.tested.get(profile.os)
    return (
        bool(candidate.obstacles.problems),
        bool(candidate.limits.problems),
        lacks_parts(candidate),
        len(candidate.limits.doubts),
        distance(profile.version, profile.os, compiler.kind, compiler.version, candidate.way),
        candidate.cuda_compiler == "clang",  # clang trails NVIDIA's toolkits, and nvcc comes with them.
        not (tested and is_tested(compiler, tested)),
        not (tested and compiler.kind == tested.compiler),
        _is_condas(compiler),
    )


def _none_found(machine: Machine, cuda: Version | None, request: Request, kinds: tuple[str, ...]) -> Notes:
    names = " or ".join(kinds).replace("msvc", "MSVC")
    if request.compiler:
        found = ", ".join(dict.fromkeys(map(_program, machine.compilers))) or "none"
        return refuse(
            f"--compiler {request.compiler} is no working {names}. Found: {found}.",
            "Name one of those, or leave --compiler out.",
        )
    wanted = kinds[0] if kinds == ("clang",) or not cuda else nvidia.compiler_limit(cuda, kinds[0])
    return refuse(f"No {names} was found.", f"Install {wanted}, or name it with --compiler.")


def choose_compiler(
    machine: Machine,
    cuda: Version | None,
    capabilities: tuple[Capability, ...],
    profile: Profile,
    request: Request,
    lacks_parts: Callable[[Candidate], bool] = lambda _: False,
) -> tuple[Candidate | None, Notes]:
    if machine.os == "windows" and request.cuda_compiler == "clang":
        return None, refuse(
            "On Windows only nvcc compiles TensorFlow's kernels.", "Leave --cuda-compiler out."
        )
    linux_kinds = ("clang",) if request.cuda_compiler == "clang" else ("gcc", "clang")
    kinds = ("msvc",) if machine.os == "windows" else linux_kinds
    rank = partial(_rank, profile=profile, lacks_parts=lacks_parts)

    def at_its_best(compiler: Compiler) -> Candidate:
        choices: list[CudaCompiler] = (
            _cuda_compilers(compiler, profile, request.cuda_compiler) if cuda else ["none"]
        )
        ways = [_candidate(machine, compiler, each, cuda, capabilities, profile) for each in choices]
        return min(ways, key=rank) if len(ways) > 1 else ways[0]

    candidates = [
        at_its_best(compiler)
        for compiler in machine.compilers
        if compiler.kind in kinds
        and (not request.compiler or is_named(compiler, request.compiler, machine.os))
    ]
    if not candidates:
        return None, _none_found(machine, cuda, request, kinds)
    usable = [candidate for candidate in candidates if not candidate.obstacles.problems]
    rejected = tuple(dict.fromkeys(problem for each in candidates for problem in each.obstacles.problems))
    if not usable:
        forcible = [each for each in candidates if not each.obstacles.overruled().problems]
        if not (request.force and forcible):
            return None, Notes(problems=rejected)
        forced = min(forcible, key=rank)
        return forced, forced.obstacles
    best = min(usable, key=rank)
    if cuda is None:
        return best, Notes(reasons=(f"{_program(best.compiler)} compiles it.",))
    role = "it compiles the kernels too" if best.cuda_compiler == "clang" else "this nvcc accepts it"
    if best.cuda_compiler == "nvcc" and not nvidia.accepts_compiler(cuda, best.compiler):
        role = "TensorFlow has this nvcc take it"
    sentences = [f"{_program(best.compiler)}: {role}.", *(problem.cause for problem in rejected)]
    return best, Notes(reasons=(" ".join(sentences),))
