"""Judges the cuDNN that would be loaded: its version, its CUDA, and the parts that it loads in turn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tfrefit.core.versions import within
from tfrefit.doctor.installs import cudnn_of, describe_cudnn, seems_for_other_cuda, version_flaw
from tfrefit.doctor.model import Change, Finding, Outcome, not_checked, passed, rules
from tfrefit.doctor.search import Search
from tfrefit.doctor.shadows import shadowed
from tfrefit.machine import nvidia
from tfrefit.machine.model import Component, Machine
from tfrefit.wheel.model import DRIVER, NeededLibrary, Needs

CUDNN = "cuDNN"
BARE_DRIVER = "libcuda.so"


def parts_of(file: str) -> list[str]:
    _, major = nvidia.parse_library_file(file) or ("", "")
    parts = rules().cudnn_parts.get(major, ())
    return [
        f"cudnn_{part}64_{major}.dll" if file.lower().endswith(".dll") else f"libcudnn_{part}.so.{major}"
        for part in parts
    ]


def _missing_parts(path: str, search: Search) -> list[str] | None:
    """Lists the parts of this cuDNN that would not be found. None where the snapshot does not tell."""
    view = search.view
    folder, file = view.split(path)
    parts = parts_of(file)
    missing = [part for part in parts if not (view.find([folder], part) or search.find_for(path, part))]
    return None if parts and missing == parts and not search.is_collected else missing


def flaw_of(needs: Needs, path: str, search: Search, machine: Machine) -> Finding | None:
    """What is wrong with a cuDNN whose file has the right name."""
    if flaw := version_flaw(needs, cudnn_of(path, machine, search.view), machine, search.view):
        return flaw
    if missing := _missing_parts(path, search):
        text = f"{path} is only the front of cuDNN. It loads {', '.join(missing)}, which it would not find."
        return Finding("cudnn-incomplete", text)
    return None


def unfitness(needs: Needs, path: str, search: Search, machine: Machine) -> tuple[int, ...]:
    """Orders the copies of one name."""
    cudnn = cudnn_of(path, machine, search.view)
    is_foreign = bool(cudnn and seems_for_other_cuda(needs, cudnn, machine))
    if is_foreign or flaw_of(needs, path, search, machine):
        return 2, is_foreign, -cudnn.version.minor if cudnn else 0
    return (0,)


def check_flawed(
    needs: Needs, flaw: Finding, loaded: str, best: str, search: Search, machine: Machine
) -> Iterator[Finding]:
    """Reports the flaw of the cuDNN that would be loaded. `best` is the fittest copy on the machine."""
    view = search.view
    other = cudnn_of(best, machine, view)
    is_better = unfitness(needs, best, search, machine) < unfitness(needs, loaded, search, machine)
    if not is_better or (other and not other.built_for_cuda and seems_for_other_cuda(needs, other, machine)):
        yield flaw
        return
    text = f"{flaw.text} That copy comes before {describe_cudnn(other, view) if other else best}."
    yield shadowed("shadowed", text, loaded, best, search)
    if remaining := flaw_of(needs, best, search, machine):
        yield replace(remaining, text=f"The hidden copy is not enough either. {remaining.text}")


def _check_bare_driver(cudnn: Component, path: str, search: Search) -> Iterator[Finding]:
    driver = search.loaded.get(DRIVER["linux"])
    if not (driver and search.saw_system) or search.find_for(path, BARE_DRIVER):
        return
    text = (
        f"cuDNN {cudnn.version} loads {BARE_DRIVER} at the first convolution, "
        f"and the loader knows only {driver}."
    )
    folder = search.view.parent(driver)
    if search.view.find([folder], BARE_DRIVER):
        yield Finding("bare-driver-name", text, path_fix=(folder,))
    elif search.is_collected:
        advice = f"In a folder of your own on LD_LIBRARY_PATH, make {BARE_DRIVER} a link to {driver}."
        yield Finding("bare-driver-name", text, advice=advice, change=Change(added=(BARE_DRIVER,)))


def _check_companions(cudnn: Component, path: str, search: Search) -> Iterator[Outcome]:
    if _missing_parts(path, search) is None:
        yield not_checked("cuDNN's parts", "the snapshot lists only its main library")
    if not search.view.windows:
        if within(cudnn.version, rules().cudnn_with_bare_driver):
            yield from _check_bare_driver(cudnn, path, search)
    elif (
        within(cudnn.version, rules().cudnn_with_zlibwapi)
        and search.saw_system
        and not search.find(NeededLibrary("zlibwapi.dll", at_import=False))
    ):
        text = f"cuDNN {cudnn.version} loads zlibwapi.dll at the first convolution, and it is not on PATH."
        yield Finding("zlibwapi", text, blocking=False)


def check_sound(path: str, search: Search, machine: Machine) -> Iterator[Outcome]:
    """Checks the cuDNN that would be loaded, where it has no flaw."""
    view = search.view
    cudnn = cudnn_of(path, machine, view)
    if cudnn is None or len(cudnn.version.release) < 2:
        yield not_checked("cuDNN's minor version", f"{path} has the right name, but no header tells more")
    else:
        others = [copy for copy in search.copies(view.split(path)[1]) if view.key(copy) != view.key(path)]
        times = "twice" if len(others) == 1 else f"{len(others) + 1} times"
        spare = f"; present {times}, also as {' and '.join(others)}" if others else ""
        yield passed(CUDNN, describe_cudnn(cudnn, view).removeprefix("cuDNN ") + spare)
        yield from _check_companions(cudnn, path, search)
