"""Holds the libraries that a wheel loads against those that the loader would find."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from tfrefit.core.versions import short, within
from tfrefit.doctor.installs import (
    cudnn_flaw,
    cudnn_of,
    describe_cudnn,
    describe_toolkits,
    is_for_other_cuda,
    is_older,
    toolkit_of,
)
from tfrefit.doctor.model import Finding, Outcome, not_checked, passed, rules
from tfrefit.doctor.search import Search
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine
from tfrefit.wheel.model import NeededLibrary, Needs

CUDA, CUDNN, MSVC, OTHER = "CUDA libraries", "cuDNN", "MSVC runtime", "other NVIDIA libraries"
_REDISTRIBUTABLE = "Install the newest x64 Microsoft Visual C++ Redistributable (vc_redist.x64.exe)."


@cache
def _group_of(library: NeededLibrary) -> str | None:
    """None for the driver, which has its own check, and for what comes with the system or with Python."""
    if re.fullmatch(r"msvcp1\d\d(_\d)?\.dll", library.file, re.I):
        return MSVC
    name, _ = nvidia.parse_library_file(library.file) or (None, None)
    if name in rules().optional_libraries:
        return OTHER if library.at_import else None
    return name and (CUDNN if name == "cudnn" else CUDA)


def _files(libraries: list[NeededLibrary]) -> tuple[str, ...]:
    return tuple(library.file for library in libraries)


def _unfitness(needs: Needs, path: str, search: Search, machine: Machine) -> tuple[int, ...]:
    """Orders the copies of one name, which several releases of CUDA or cuDNN share."""
    view = search.view
    if cudnn := cudnn_of(path, machine, view):
        if cudnn_flaw(needs, cudnn, view):
            return 2, is_for_other_cuda(needs, cudnn), -cudnn.version.minor
        return (0,)
    toolkit = toolkit_of(path, machine, view)
    gap = toolkit.version.minor - needs.cuda.minor if toolkit and needs.cuda else 0
    return gap < 0, abs(gap)


def _best_copy(needs: Needs, file: str, search: Search, machine: Machine) -> str | None:
    real = (path for path in search.copies(file) if search.view.split(search.view.parent(path))[1] != "stubs")
    return min(real, key=lambda path: _unfitness(needs, path, search, machine), default=None)


def _off_path(group: str, strays: dict[NeededLibrary, str], search: Search) -> Outcome:
    folders = tuple(dict.fromkeys(map(search.view.parent, strays.values())))
    files = _files(list(strays))
    where = f"{', '.join(files)} {'is' if len(files) == 1 else 'are'} installed in {' and '.join(folders)}"
    if any(map(search.ignores_path, strays)):
        why = "where this Python does not look: it ignores PATH for these DLLs"
    elif not search.knows_path:
        return not_checked(group, f"{where}, but the snapshot does not give {search.variable}")
    elif set(folders) & set(search.snapshot.ld_conf or ()):
        why = "off the search path: ld.so.conf lists it, but ldconfig has not been run since"
    else:
        why = f"off the search path ({search.variable})"
    return Finding("off-path", f"{where}, {why}.", path_fix=folders, libraries=files)


def _absent(group: str, files: tuple[str, ...], needs: Needs, search: Search, machine: Machine) -> Outcome:
    names = ", ".join(files)
    if group == MSVC:
        if not search.saw_system:
            return not_checked(group, "the snapshot lists nothing in System32")
        text = f"It needs {names} of Microsoft's C++ runtime, which is not installed."
        return Finding("msvc-runtime", text, advice=_REDISTRIBUTABLE, libraries=files)
    if group == OTHER:
        return Finding("library-missing", f"It needs {names}, which is not installed.", libraries=files)
    if group == CUDNN:
        wanted = f"cuDNN {needs.cudnn} ({names})" if needs.cudnn else names
        has = " and ".join(describe_cudnn(one, search.view) for one in machine.cudnns if one.library)
        text = f"It needs {wanted}, and this machine has {has or 'no cuDNN'}."
        return Finding("wrong-cudnn" if has else "cudnn-missing", text, libraries=files)
    release = short(needs.cuda) if needs.cuda else None
    if same := next((one for one in machine.toolkits if short(one.version) == release), None):
        return Finding("cuda-missing", f"CUDA {release} in {same.root} lacks {names}.", libraries=files)
    wanted = f"CUDA {release} ({names})" if release else names
    text = f"It needs {wanted}, and this machine has {describe_toolkits(machine)}."
    return Finding("wrong-cuda" if machine.toolkits else "cuda-missing", text, libraries=files)


def _loaded_cuda(needs: Needs, paths: list[str], search: Search, machine: Machine) -> Iterator[Outcome]:
    view = search.view
    toolkits = {one.root: one for path in paths if (one := toolkit_of(path, machine, view))}
    older = [
        one
        for one in toolkits.values()
        if needs.cuda and one.version.major == needs.cuda.major and is_older(one.version, needs.cuda)
    ]
    if older and needs.cuda:
        text = (
            f"It was built with CUDA {short(needs.cuda)} and would load {short(older[0].version)} from "
            f"{older[0].root}. That mostly works, but a function added since will be missing."
        )
        yield Finding("older-cuda", text, blocking=False)
    else:
        yield passed(CUDA, f"found in {' and '.join(dict.fromkeys(map(view.parent, paths)))}")


def _shadowed(flaw: Finding, loaded: str, better: str, search: Search, machine: Machine) -> Finding:
    view = search.view
    other, folder = cudnn_of(better, machine, view), view.parent(better)
    text = f"{flaw.text} That copy comes before {describe_cudnn(other, view) if other else better}."
    if search.can_be_overtaken(loaded):
        return Finding("shadowed", text, path_fix=(folder,))
    advice = f"Move {loaded} away, as its folder comes before {search.variable}, and have {folder} on that."
    return Finding("shadowed", text, advice=advice)


def _unfit_cudnn(
    needs: Needs, flaw: Finding, loaded: str, search: Search, machine: Machine
) -> Iterator[Finding]:
    view = search.view
    best = _best_copy(needs, view.split(loaded)[1], search, machine) or loaded
    if _unfitness(needs, best, search, machine) >= _unfitness(needs, loaded, search, machine):
        yield flaw
        return
    yield _shadowed(flaw, loaded, best, search, machine)
    if remaining := cudnn_flaw(needs, cudnn_of(best, machine, view), view):
        yield replace(remaining, text=f"The hidden copy is not enough either. {remaining.text}")


def _loaded_cudnn(
    needs: Needs, library: NeededLibrary, path: str, search: Search, machine: Machine
) -> Iterator[Outcome]:
    view = search.view
    cudnn = cudnn_of(path, machine, view)
    if flaw := cudnn_flaw(needs, cudnn, view):
        yield from _unfit_cudnn(needs, flaw, path, search, machine)
    elif cudnn is None or len(cudnn.version.release) < 2:
        yield not_checked("cuDNN's minor version", f"{path} has the right name, but no header tells more")
    else:
        others = [copy for copy in search.copies(library.file) if view.key(copy) != view.key(path)]
        times = "twice" if len(others) == 1 else f"{len(others) + 1} times"
        spare = f"; present {times}, also as {' and '.join(others)}" if others else ""
        yield passed(CUDNN, describe_cudnn(cudnn, view).removeprefix("cuDNN ") + spare)
        needs_zlib = view.windows and within(cudnn.version, rules().cudnn_with_zlibwapi)
        if needs_zlib and search.saw_system and not search.find(replace(library, file="zlibwapi.dll")):
            text = (
                f"cuDNN {cudnn.version} loads zlibwapi.dll at the first convolution, and it is not on PATH."
            )
            yield Finding("zlibwapi", text, blocking=False)


def _check_group(
    group: str, libraries: list[NeededLibrary], needs: Needs, search: Search, machine: Machine
) -> Iterator[Outcome]:
    loaded = {library: path for library in libraries if (path := search.find(library))}
    unfound = [library for library in libraries if library not in loaded]
    strays = {one: path for one in unfound if (path := _best_copy(needs, one.file, search, machine))}
    if len(strays) < len(unfound):
        outcome = _absent(
            group, _files([one for one in unfound if one not in strays]), needs, search, machine
        )
        if isinstance(outcome, Finding) and outcome.kind == "wrong-cuda":
            # Another release shares a name or two, but finding those would cure nothing.
            yield replace(outcome, libraries=_files(unfound))
        else:
            yield outcome
            yield from [_off_path(group, strays, search)] if strays else []
    elif strays:
        flaw = cudnn_flaw(needs, cudnn_of(strays[unfound[0]], machine, search.view), search.view)
        if flaw:
            yield replace(flaw, text=f"{flaw.text} It is off the search path too.", libraries=_files(unfound))
        else:
            yield _off_path(group, strays, search)
    elif group == CUDA:
        yield from _loaded_cuda(needs, list(loaded.values()), search, machine)
    elif group == CUDNN:
        yield from _loaded_cudnn(needs, libraries[0], loaded[libraries[0]], search, machine)
    else:
        yield passed(group, ", ".join(loaded.values()))


def check_libraries(needs: Needs, search: Search, machine: Machine) -> Iterator[Outcome]:
    groups: dict[str, list[NeededLibrary]] = {}
    for library in needs.libraries:
        if group := _group_of(library):
            groups.setdefault(group, []).append(library)
    if needs.cuda and CUDA not in groups:
        yield not_checked(CUDA, "the wheel does not show which it loads")
    for group, libraries in groups.items():
        if search.snapshot.files or search.saw_system:
            yield from _check_group(group, libraries, needs, search, machine)
        else:
            yield not_checked(group, "the snapshot lists no files")
