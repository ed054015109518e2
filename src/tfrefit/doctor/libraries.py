"""Holds the libraries that a wheel loads against those that the loader would find."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from tfrefit.core.versions import short
from tfrefit.doctor import cudnn
from tfrefit.doctor.cudnn import CUDNN
from tfrefit.doctor.installs import (
    describe_cudnn,
    describe_toolkits,
    is_older,
    release_name,
    renamed_from,
    toolkit_of,
)
from tfrefit.doctor.model import Change, Finding, Outcome, not_checked, passed, rules
from tfrefit.doctor.search import Search, linked_file, links_of
from tfrefit.doctor.shadows import shadowed
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine
from tfrefit.wheel.model import DRIVER, NeededLibrary, Needs

CUDA, MSVC, OTHER = "CUDA libraries", "MSVC runtime", "other NVIDIA libraries"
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
    if _group_of(NeededLibrary(search.view.split(path)[1], at_import=False)) == CUDNN:
        return cudnn.unfitness(needs, path, search, machine)
    toolkit = toolkit_of(path, machine, search.view)
    if not (toolkit and needs.cuda):
        return 0, 0, 0
    version = toolkit.version
    return (
        version.major != needs.cuda.major,
        is_older(version, needs.cuda),
        abs(version.minor - needs.cuda.minor),
    )


def _best_copy(needs: Needs, file: str, search: Search, machine: Machine) -> str | None:
    """Of equals, the one that was installed for this Python."""
    view = search.view

    def rank(path: str) -> tuple[tuple[int, ...], bool]:
        is_own = any(view.contains(site, path) for site in search.sites)
        return _unfitness(needs, path, search, machine), not is_own

    real = [path for path in search.copies(file) if not (search.is_stub(path) or renamed_from(path, view))]
    return min(real, key=rank) if real[1:] else next(iter(real), None)


def _off_path(group: str, strays: dict[NeededLibrary, str], search: Search) -> Outcome:
    folders = tuple(dict.fromkeys(map(search.view.parent, strays.values())))
    files = _files(list(strays))
    where = f"{', '.join(files)} {'is' if len(files) == 1 else 'are'} installed in {' and '.join(folders)}"
    is_pips = all("-packages/nvidia/" in folder for folder in folders)
    if is_pips and folders[1:]:
        where = f"{', '.join(files)} are installed under {folders[0].rpartition('/nvidia/')[0]}/nvidia"
    if any(map(search.ignores_path, strays)):
        why = "where this Python does not look: it ignores PATH for these DLLs"
    elif set(folders) & set(map(search.view.parent, search.needs.untrusted)):
        why = "where the wheel does not look by itself, because another account can change what is there"
    elif not search.knows_path:
        return not_checked(group, f"{where}, but the snapshot does not give {search.variable}")
    elif is_pips:
        why = f"off both the run path of the binary that does the loading and {search.variable}"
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
        return Finding(
            "msvc-runtime", text, advice=_REDISTRIBUTABLE, libraries=files, change=Change(added=files)
        )
    if group == OTHER:
        return Finding("library-missing", f"It needs {names}, which is not installed.", libraries=files)
    if group == CUDNN:
        wanted = f"cuDNN {needs.cudnn} ({names})" if needs.cudnn else names
        has = " and ".join(describe_cudnn(one, search.view) for one in machine.cudnns if one.library)
        text = f"It needs {wanted}, and this machine has {has or 'no cuDNN'}."
        return Finding("wrong-cudnn" if has else "cudnn-missing", text, libraries=files)
    release = short(needs.cuda) if needs.cuda else None
    if same := next((one for one in machine.toolkits if release_name(one) == release), None):
        return Finding("cuda-missing", f"CUDA {release} in {same.root} lacks {names}.", libraries=files)
    wanted = f"CUDA {release} ({names})" if release else names
    text = f"It needs {wanted}, and this machine has {describe_toolkits(machine)}."
    return Finding("wrong-cuda" if machine.toolkits else "cuda-missing", text, libraries=files)


def _check_linker(needs: Needs, search: Search, machine: Machine) -> Iterator[Finding]:
    """cuSPARSE links to functions of nvJitLink that are named after its own release."""
    cuda, view = needs.cuda, search.view
    if view.windows or not cuda or "nvJitLink" not in links_of("cusparse", cuda):
        return
    user, file = search.loaded.get(linked_file("cusparse", cuda)), linked_file("nvJitLink", cuda)
    own = toolkit_of(user, machine, view) if user else None
    if not own or own.version.major != cuda.major:
        return

    def is_too_old(path: str) -> bool:
        toolkit = toolkit_of(path, machine, view)
        return bool(toolkit and is_older(toolkit.version, own.version))

    loaded = search.loaded.get(file)
    better = next((one for one in search.copies(file) if not (is_too_old(one) or search.is_stub(one))), None)
    if loaded and is_too_old(loaded):
        text = f"{user} needs {file} of CUDA {release_name(own)} or later, and finds the older {loaded}."
        yield shadowed("shadowed", text, loaded, better, search) if better else Finding("cuda-missing", text)
    elif not loaded and (better or search.is_collected):
        text = f"{user} needs {file}, which is {'off the search path' if better else 'not installed'}."
        fix = (view.parent(better),) if better else ()
        yield Finding("off-path" if better else "cuda-missing", text, path_fix=fix, libraries=(file,))


def _loaded_cuda(needs: Needs, paths: list[str], search: Search, machine: Machine) -> Iterator[Outcome]:
    view, cuda = search.view, needs.cuda
    toolkits = {path: one for path in paths if (one := toolkit_of(path, machine, view))}
    foreign = [path for path, one in toolkits.items() if cuda and one.version.major != cuda.major]
    older = [
        one for path, one in toolkits.items() if cuda and path not in foreign and is_older(one.version, cuda)
    ]
    if cuda and foreign:
        text = (
            f"It uses CUDA {short(cuda)}, and would load {foreign[0]} of CUDA "
            f"{release_name(toolkits[foreign[0]])}, which has the same name. That mix is not supported."
        )
        yield Finding("mixed-cuda", text, blocking=False)
    if cuda and older:
        text = (
            f"It was built with CUDA {short(cuda)} and would load {release_name(older[0])} from "
            f"{older[0].root}. That mostly works, but a function added since will be missing."
        )
        yield Finding("older-cuda", text, blocking=False)
    else:
        yield passed(CUDA, f"found in {' and '.join(dict.fromkeys(map(view.parent, paths)))}")
    yield from _check_linker(needs, search, machine)


def _check_unfound(
    group: str, unfound: list[NeededLibrary], needs: Needs, search: Search, machine: Machine
) -> Iterator[Outcome]:
    strays = {one: path for one in unfound if (path := _best_copy(needs, one.file, search, machine))}
    if lacking := [one for one in unfound if one not in strays]:
        outcome = _absent(group, _files(lacking), needs, search, machine)
        if isinstance(outcome, Finding) and outcome.kind == "wrong-cuda":
            # Another release shares a name or two, but finding those would cure nothing.
            yield replace(outcome, libraries=_files(unfound))
        else:
            yield outcome
            yield from [_off_path(group, strays, search)] if strays else []
        return
    flaw = cudnn.flaw_of(needs, strays[unfound[0]], search, machine) if group == CUDNN else None
    if flaw and flaw.blocking:
        yield replace(flaw, text=f"{flaw.text} It is off the search path too.", libraries=_files(unfound))
    else:
        yield _off_path(group, strays, search)


def _check_renamed(needs: Needs, path: str, real: str, search: Search, machine: Machine) -> Finding:
    file = search.view.split(path)[1]
    text = f"{path} is only a link to {real}, and another major version cannot stand in for it."
    if better := _best_copy(needs, file, search, machine):
        return shadowed("shadowed", f"{text} It comes before {better}.", path, better, search)
    return Finding("renamed-library", text, advice=f"Remove the link {path}.", change=Change(removed=(path,)))


def _check_group(
    group: str, libraries: list[NeededLibrary], needs: Needs, search: Search, machine: Machine
) -> Iterator[Outcome]:
    loaded = {library: path for library in libraries if (path := search.loaded[library.file])}
    judged = [] if group == OTHER else loaded.values()  # CUPTI's own name is a date.
    renamed = {path: real for path in judged if (real := renamed_from(path, search.view))}
    yield from (_check_renamed(needs, *pair, search, machine) for pair in renamed.items())
    if unfound := [library for library in libraries if library not in loaded]:
        yield from _check_unfound(group, unfound, needs, search, machine)
    elif renamed:
        return
    elif group == CUDA:
        yield from _loaded_cuda(needs, list(loaded.values()), search, machine)
    elif group == CUDNN:
        path = loaded[libraries[0]]
        if flaw := cudnn.flaw_of(needs, path, search, machine):
            best = _best_copy(needs, libraries[0].file, search, machine) or path
            yield from cudnn.check_flawed(needs, flaw, path, best, search, machine)
        else:
            yield from cudnn.check_sound(path, search, machine)
    else:
        yield passed(group, ", ".join(loaded.values()))


def predicted_files(search: Search) -> dict[str, str | None]:
    """The file that each of NVIDIA's libraries would be loaded from, or None."""
    optional = {library.file for library in search.needs.libraries if not _group_of(library)}
    optional.discard(DRIVER[search.needs.os])
    return {file: path for file, path in search.loaded.items() if file not in optional}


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
