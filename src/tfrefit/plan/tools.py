"""Adds to a machine the tools that it lacks for a build. What is installed and fits comes first.

Nothing is fetched here. A tool takes part as the install that it will be, and is listed in `Machine.tools`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import tee
from typing import TypeVar

from packaging.version import Version

from tfrefit.core.data import load_table
from tfrefit.core.request import Request
from tfrefit.core.versions import series, short, version_or_none, within
from tfrefit.machine import nvidia
from tfrefit.machine.choose import as_version, choose, describe, matching
from tfrefit.machine.model import Compiler, Component, CudaToolkit, Machine, Python, Tool, Toolchain
from tfrefit.machine.tools import binutils_beside, can_fetch, expected_install, small_parts, table
from tfrefit.plan.compilers import choose_compiler, is_tested
from tfrefit.plan.hardware import check_cudnn, code_for_gpus
from tfrefit.plan.known_builds import is_built_with_clang
from tfrefit.plan.model import Verdict, refuse
from tfrefit.plan.verdict import Assessment, source_limits

T = TypeVar("T")
Assess = Callable[[Toolchain], Assessment]


def _install_of(tool: Tool, machine: Machine, kind: type[T]) -> T:
    install = next((real for fetched, real in machine.fetched if fetched == tool), None) or expected_install(
        tool
    )
    assert isinstance(install, kind)
    return install


def _with_fetched_python(machine: Machine, version: Version) -> Machine:
    tool = Tool("python", str(version), machine.arch)
    return replace(machine, python=_install_of(tool, machine, Python), tools=(*machine.tools, tool))


def with_python(machine: Machine, request: Request) -> Machine:
    """Adds the Python that the request names by its version, if the machine's is another."""
    wanted = as_version(request.python)
    if not (wanted and can_fetch(machine, request)):
        return machine
    if machine.python and machine.python.version.release[: len(wanted.release)] == wanted.release:
        return machine
    return _with_fetched_python(machine, wanted)


def libraries_of(cuda: CudaToolkit | None, *components: Component | None) -> dict[str, str]:
    """Returns the files that a wheel loads, by their short name. XLA's libdevice counts as one."""
    files = {**cuda.libraries, "libdevice": cuda.libdevice} if cuda else {}
    files |= {each.name.lower(): each.library for each in components if each}
    return {name: file for name, file in files.items() if file}


def _cuda_versions(machine: Machine, request: Request) -> list[Version]:
    """Returns those that the driver takes, newest first, and then those that it runs without PTX."""
    wanted, driver = as_version(request.cuda), version_or_none(machine.driver or "")
    offered = [Version(each) for each in table().tools["cuda"].versions]
    if wanted:
        return [each for each in offered if each.release[: len(wanted.release)] == wanted.release[:2]]

    def is_served(cuda: Version, *, minor_compatible: bool) -> bool:
        needed = nvidia.minimum_driver(cuda, "linux", minor_compatible=minor_compatible)
        return driver is None or (needed is not None and driver >= needed)

    whole = [each for each in offered if is_served(each, minor_compatible=False)]
    newer = (each for each in reversed(offered) if each not in whole)
    return [*whole, *(each for each in newer if is_served(each, minor_compatible=True))]


def _cuda_tool(machine: Machine, version: Version, skipped: Iterable[str] = ()) -> Tool:
    parts = tuple(file for file, part in small_parts(version).items() if not part.in_toolkit)
    return Tool("cuda", short(version), machine.arch, parts=parts, skipped=tuple(sorted(skipped)))


def _completed(machine: Machine, installed: CudaToolkit) -> tuple[CudaToolkit, Tool]:
    """Joins a machine's libraries with nvcc and the headers of their version."""
    tool = _cuda_tool(machine, installed.version, table().libraries.keys() & installed.libraries.keys())
    fetched = _install_of(tool, machine, CudaToolkit)
    joined = replace(
        fetched,
        library_dirs=(*fetched.library_dirs, *installed.library_dirs),
        libraries={**fetched.libraries, **installed.libraries},
        joined_with=installed.root,
        lacks=(),
    )
    return joined, tool


def _cudnns(
    machine: Machine, request: Request, cuda: Version
) -> Iterator[tuple[Component, Component | None, Tool | None]]:
    """Yields each cuDNN to build with, the installed one that the wheel then loads, and the tool for it."""
    installed = [
        each
        for each in matching(machine, machine.cudnns, request.cudnn)
        if each.library and nvidia.was_published_for(each.version, cuda)
        if not each.built_for_cuda or nvidia.built_for_suits(each.built_for_cuda, cuda)
    ]
    yield from ((each, each, None) for each in installed if not each.lacks)
    span, named = table().cudnn_for.get(str(cuda.major)), as_version(request.cudnn)
    wanted: list[tuple[Version, Component | None]]
    if installed:
        wanted = [(each.version, each) for each in installed if each.lacks]
    elif named and len(named.release) > 1:
        wanted = [(named, None)]
    else:
        offered = map(Version, table().tools["cudnn"].versions if named or not request.cudnn else ())
        wanted = [(each, None) for each in offered if not named or each.major == named.major]
    for version, own in wanted:
        # Where only a library's name tells the version, the oldest of its major version is safe.
        oldest = min(
            (v for v in map(Version, table().tools["cudnn"].versions) if v.major == version.major),
            default=None,
        )
        version = oldest if len(version.release) == 1 and oldest else series(version)
        if span and (within(version, span) or (oldest and version > oldest and (own or named))):
            tool = Tool("cudnn", str(version), machine.arch, cuda=cuda.major)
            yield _install_of(tool, machine, Component), own, tool


def _toolchains_with(
    machine: Machine, request: Request, cuda: CudaToolkit, own: CudaToolkit | None, tool: Tool | None
) -> Iterator[Toolchain]:
    """Yields this CUDA with each cuDNN. `own` is the installed one that the wheel loads."""
    for cudnn, own_cudnn, cudnn_tool in _cudnns(machine, request, cuda.version):
        tools = tuple(filter(None, (tool, cudnn_tool)))
        if tools and set(tools).isdisjoint(machine.unavailable):
            equipped = replace(machine, toolkits=(cuda,), cudnns=(cudnn,), tools=(*machine.tools, *tools))
            toolchain = choose(equipped, replace(request, cuda=None, cudnn=None))
            if machine.runs_with is None:
                libraries = libraries_of(own, own_cudnn, toolchain.nccl, toolchain.tensorrt)
                equipped = replace(equipped, runs_with=libraries)
            used = (f"{describe(each)}: the wheel is for it." for each in (own, own_cudnn) if each)
            yield replace(toolchain, machine=equipped, reasons=(*used, *toolchain.reasons[2:]))


def _for_installed_libraries(machine: Machine, request: Request) -> Iterator[Toolchain]:
    offered = table().tools["cuda"].versions
    for own in matching(machine, machine.toolkits, request.cuda):
        if not own.lacks:
            yield from _toolchains_with(machine, request, own, own, None)
        elif len(own.version.release) > 1 and short(own.version) in offered and "cudart" in own.libraries:
            cuda, tool = _completed(machine, own)
            yield from _toolchains_with(machine, request, cuda, own, tool)


def _for_libraries_from_pip(machine: Machine, request: Request) -> Iterator[Toolchain]:
    """Only where no whole CUDA is installed, or the user has named a version that is not."""
    is_place = request.cuda and not as_version(request.cuda)
    if is_place or any(not each.lacks for each in matching(machine, machine.toolkits, request.cuda)):
        return
    # pip's CUDA comes with pip's cuDNN.
    bare = (
        machine
        if machine.runs_with is not None or (request.cudnn and not as_version(request.cudnn))
        else replace(machine, cudnns=())
    )
    for version in _cuda_versions(machine, request):
        if machine.runs_with is None and not nvidia.takes_packaged_libraries(machine.capabilities, version):
            continue
        tool = _cuda_tool(machine, version)
        yield from _toolchains_with(bare, request, _install_of(tool, machine, CudaToolkit), None, tool)


def _with_small_parts(found: Assessment) -> Toolchain | None:
    machine, cuda = found.toolchain.machine, found.toolchain.cuda
    parts = tuple(file for file in cuda.absent if file in small_parts(cuda.version)) if cuda else ()
    if not (cuda and parts and found.problems) or cuda.lacks:
        return None
    tool = Tool("cuda-parts", short(cuda.version), machine.arch, parts=parts)
    fetched = _install_of(tool, machine, CudaToolkit)
    joined = replace(
        cuda,
        include_dirs=(*cuda.include_dirs, *fetched.include_dirs),
        absent=tuple(file for file in cuda.absent if file not in parts),
        joined_with=fetched.root,
    )
    return replace(found.toolchain, cuda=joined, machine=replace(machine, tools=(*machine.tools, tool)))


def _needs_older_glibc(machine: Machine, request: Request) -> bool:
    return bool(request.glibc and (machine.glibc is None or Version(request.glibc) < machine.glibc))


@cache
def _compiler_versions(name: str) -> dict[str, Version]:
    """Returns each major version that can be fetched, with the C++ library that its programs need."""
    needs = table().glibcxx[name].items()
    versions = table().tools[name].versions
    return {major: max(each for since, each in needs if since <= Version(major)) for major in versions}


def _compiler_tools(machine: Machine, request: Request) -> list[Tool]:
    glibc = Version(request.glibc) if request.glibc else machine.glibc or max(table().sysroots)
    if not (sysroot := max((each for each in table().sysroots if each <= glibc), default=None)):
        return []
    named = re.fullmatch(r"(gcc|clang)[-\s]?([0-9]+)((?:\.[0-9]+)+)", (request.compiler or "").lower())
    glibcxx = None if _needs_older_glibc(machine, request) else machine.glibcxx
    tools = []
    for name in ("gcc", "clang"):
        for major, needed in _compiler_versions(name).items():
            version = major + named[3] if named and named.groups()[:2] == (name, major) else major
            tools.append(Tool(name, version, machine.arch, str(sysroot), not glibcxx or glibcxx < needed))
    return [tool for tool in tools if tool not in machine.unavailable]


def _with_compiler(found: Assessment, request: Request, *, only_upstreams: bool) -> Toolchain | None:
    machine, cuda = found.toolchain.machine, found.toolchain.cuda
    tools = {expected_install(tool): tool for tool in _compiler_tools(machine, request)}
    compilers = [each for each in tools if isinstance(each, Compiler)]
    if not (
        request.compiler or request.cuda_compiler == "clang" or is_built_with_clang(found.profile.version)
    ):
        compilers = [each for each in compilers if each.kind != "clang"]
    if only_upstreams:
        tested = found.profile.release.tested.get("linux")
        compilers = [each for each in compilers if tested and is_tested(each, tested)]
    # A fetched compiler does not see the system's headers.
    needs_system = any(map(load_table("system-headers", dict[str, list[str]]).get, request.system_libs))
    if needs_system or not (compilers and (cuda or request.is_for_cpu)):
        return None
    offering = replace(machine, compilers=tuple(compilers))
    chosen, _ = choose_compiler(
        offering, cuda.version if cuda else None, found.capabilities, found.profile, request
    )
    if chosen is None:
        return None
    tool = tools[chosen.compiler]
    compiler = _install_of(tool, machine, Compiler)
    equipped = replace(
        machine,
        compilers=(compiler,),
        binutils=binutils_beside(compiler, machine.arch),
        programs={name: at for name, at in machine.programs.items() if name != "ld.lld"},  # clang brings it.
        glibc=Version(tool.glibc or ""),
        tools=(*machine.tools, tool),
    )
    python = machine.python
    if python and python.path.startswith("/usr/bin/") and "hermetic-python" not in found.profile.traits:
        # Debian's Python.h includes a header from elsewhere in /usr/include.
        equipped = _with_fetched_python(equipped, series(python.version))
    warnings = tuple(each for each in found.toolchain.warnings if "no C++ front end" not in each)
    return replace(found.toolchain, machine=equipped, warnings=warnings)


def _faults(found: Assessment) -> tuple[int, int]:
    return len(found.problems), len(found.notes.doubts)


def _without_older_glibc(found: Assessment, request: Request) -> Assessment:
    notes = refuse(
        f"A wheel for glibc {request.glibc} needs a fetched compiler, and none will do here.",
        f"They are for Linux with glibc {min(table().sysroots)} or later. "
        "Leave out --no-fetch-tools, --compiler and --system-libs, or build on the older system.",
    )
    return replace(found, verdict=Verdict.IMPOSSIBLE, notes=found.notes + notes)


def _equipped(found: Assessment, request: Request, assess: Assess) -> Assessment:
    """Adds the small parts and the compiler, each if it makes the build's prospects better."""
    if (toolchain := _with_small_parts(found)) and _faults(other := assess(toolchain)) < _faults(found):
        found = other
    if _needs_older_glibc(found.toolchain.machine, request):
        toolchain = _with_compiler(found, request, only_upstreams=False)
        return assess(toolchain) if toolchain else _without_older_glibc(found, request)
    if not any(_faults(found)) or (found.compiler and request.force):
        return found
    # Upstream's compiler is evidence only on the processor that upstream builds for.
    only_upstreams = not found.problems and found.toolchain.machine.arch == "x86_64"
    toolchain = _with_compiler(found, request, only_upstreams=only_upstreams)
    if toolchain is None:
        return found
    other = assess(toolchain)
    # Without a compiler, some problems could not show.
    return other if _faults(other) < _faults(found) or found.compiler is None else found


def _gpu_problems(toolchain: Toolchain, found: Assessment) -> int:
    _, notes = code_for_gpus(toolchain, found.gpus)
    return len((notes + check_cudnn(toolchain, found.gpus, found.profile.version)).problems)


def _least_to_blame(toolchains: Iterable[Toolchain], found: Assessment) -> list[Toolchain]:
    """Picks one to word a refusal with, so that it does not blame a version that nobody asked for."""
    blamed: dict[int, Toolchain] = {}
    for each in toolchains:
        limits = source_limits(each, (), found.profile)
        blamed.setdefault(_gpu_problems(each, found) + len(limits.problems), each)
        if 0 in blamed:
            break
    return [blamed[min(blamed)]] if blamed else []


def _best_of(toolchains: Iterable[Toolchain], request: Request, assess: Assess) -> Assessment | None:
    """Returns the first of those with the fewest faults."""
    best = None
    for toolchain in toolchains:
        found = _equipped(assess(toolchain), request, assess)
        if not any(_faults(found)):
            return found
        best = found if best is None or _faults(found) < _faults(best) else best
    return best


def with_tools(
    found: Assessment, toolchains: Sequence[Toolchain], request: Request, assess: Assess
) -> Assessment:
    """Improves on the best that the installed `toolchains` can do, which is `found`."""
    machine = toolchains[0].machine
    if not can_fetch(machine, request):
        return _without_older_glibc(found, request) if _needs_older_glibc(machine, request) else found
    if not (found := _equipped(found, request, assess)).problems:
        return found
    fits_python = machine.python and series(machine.python.version) in found.profile.pythons
    lacks_a_part = bool(found.toolchain.problems)
    groups = (
        toolchains[1:],
        _for_installed_libraries(machine, request),
        _for_libraries_from_pip(machine, request),
    )
    for group in groups:
        first_pass, second_pass = tee(group)
        hopeful = (each for each in first_pass if request.force or not _gpu_problems(each, found))
        other = _best_of(hopeful, request, assess) if fits_python else None
        if other and not other.problems:
            return replace(
                other, is_usual=group is not groups[0] and not (group is groups[2] and machine.toolkits)
            )
        if lacks_a_part:  # That is no longer what stands in the way.
            other = other or _best_of(_least_to_blame(second_pass, found), request, assess)
            if other and (found.toolchain.problems or len(other.problems) < len(found.problems)):
                found = other
    return found
