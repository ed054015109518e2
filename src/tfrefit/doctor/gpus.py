"""Holds a wheel's CUDA version and GPU code against the driver and the GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.version import Version

from tfrefit.core.versions import Capability, short, version_or_none
from tfrefit.doctor.model import Finding, Outcome, not_checked, passed
from tfrefit.doctor.search import Search
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine
from tfrefit.wheel.model import DRIVER, NeededLibrary, Needs


def _spelt(driver: Version) -> str:
    """As NVIDIA does: 450.80.02."""
    return ".".join(f"{number:02}" for number in driver.release)


def _folder_name(path: str | None, search: Search) -> str | None:
    return search.view.split(search.view.parent(path))[1] if path else None


def _compatibility_package(cuda: Version, path: str | None, search: Search, machine: Machine) -> bool:
    """Whether this driver library is the one of NVIDIA's cuda-compat, for a CUDA that is new enough."""
    if not path or _folder_name(path, search) != "compat":
        return False
    root = search.view.key(search.view.parent(search.view.parent(path)))
    return all(
        one.version.major >= cuda.major for one in machine.toolkits if search.view.key(one.root) == root
    )


def _too_old(cuda: Version, minimum: Version, search: Search, machine: Machine) -> Finding:
    text = (
        f"Driver {machine.driver} is too old for CUDA {short(cuda)}, which needs {_spelt(minimum)} or newer."
    )
    for copy in search.copies(DRIVER[machine.os]):
        if _compatibility_package(cuda, copy, search, machine):
            text += (
                " NVIDIA's compatibility package (for data-centre GPUs) is installed, off the search path."
            )
            return Finding("driver-too-old", text, path_fix=(search.view.parent(copy),))
    advice = f"Install NVIDIA driver {_spelt(minimum)} or newer"
    if machine.os == "linux":
        package = f"cuda-compat-{cuda.major}-{cuda.minor}"
        advice += f" or, on a data-centre GPU, NVIDIA's compatibility package ({package})"
    return Finding("driver-too-old", text, advice=advice + ".")


def _unversioned_driver(loaded: str | None, search: Search, machine: Machine) -> Outcome:
    if loaded or machine.gpus or not search.saw_system:
        return not_checked("driver", "its version is not known")
    file = DRIVER[machine.os]
    advice = "Install the NVIDIA driver. In a container, start it with access to the GPU."
    return Finding("no-driver", f"No NVIDIA driver ({file}) was found.", advice=advice, libraries=(file,))


def _check_driver(needs: Needs, loaded: str | None, search: Search, machine: Machine) -> Outcome:
    if _folder_name(loaded, search) == "stubs" and loaded:
        advice = f"Take {search.view.parent(loaded)} off the search path."
        return Finding("driver-stub", f"{loaded} is a stub for linking, and hides the driver.", advice=advice)
    driver = version_or_none(machine.driver or "")
    if driver is None:
        return _unversioned_driver(loaded, search, machine)
    minimum = needs.cuda and nvidia.minimum_driver(needs.cuda, machine.os, minor_compatible=True)
    if not needs.cuda or not minimum:
        return not_checked("driver", "the oldest that this wheel's CUDA takes is not known")
    if driver >= minimum:
        return passed("driver", f"{machine.driver}; CUDA {short(needs.cuda)} needs {_spelt(minimum)}")
    if _compatibility_package(needs.cuda, loaded, search, machine):
        return passed("driver", f"{machine.driver} with the compatibility package, {loaded}")
    return _too_old(needs.cuda, minimum, search, machine)


def _listed(capabilities: tuple[Capability, ...]) -> str:
    return ", ".join(map(str, sorted(capabilities))) or "none"


def _check_gpu(needs: Needs, name: str, capability: Capability, driver: Version | None) -> Outcome:
    if usable := [code for code in needs.sass if code.major == capability.major and code <= capability]:
        return passed(name, f"compute capability {capability} runs the SASS for {max(usable)}")
    lack = f"It has no SASS for {name} (compute capability {capability}; SASS: {_listed(needs.sass)})"
    if not any(code <= capability for code in needs.ptx):
        return Finding("no-gpu-code", f"{lack} and no PTX that it can run (PTX: {_listed(needs.ptx)}).")
    if needs.cuda and (because := nvidia.why_libraries_fail(needs.cuda, capability)):
        return Finding(
            "ptx-only", f"{lack}, and CUDA {short(needs.cuda)} cannot work on that GPU: {because}."
        )
    for_ptx = needs.cuda and nvidia.minimum_driver(needs.cuda, needs.os, minor_compatible=False)
    if driver and for_ptx and driver < for_ptx:
        advice = f"Install NVIDIA driver {_spelt(for_ptx)} or newer."
        return Finding(
            "ptx-too-new", f"{lack}, and this driver is too old to compile its PTX.", advice=advice
        )
    if needs.cuda and not nvidia.can_target(needs.cuda, capability):
        text = (
            f"{lack}, a GPU that CUDA {short(needs.cuda)} does not know: at best the driver makes a long "
            "PTX compile at each cold start, and some operations may fail."
        )
        # Whoever built a wheel with this toolkit was told so, and it can give no better.
        return Finding("ptx-only", text, blocking=not needs.version.local)
    text = f"{lack}. It runs, after a PTX compile of some minutes whenever the driver's cache is cold."
    return Finding("ptx-only", text, blocking=False)


def check_gpus(needs: Needs, search: Search, machine: Machine) -> Iterator[Outcome]:
    if not (needs.cuda or needs.cudnn or needs.sass or needs.ptx):
        yield Finding("cpu-only", "It is built without CUDA, so it cannot use a GPU.", bool(machine.gpus))
        return
    loaded = search.find(NeededLibrary(DRIVER[machine.os], at_import=False))
    yield _check_driver(needs, loaded, search, machine)
    is_replaced = needs.cuda and _compatibility_package(needs.cuda, loaded, search, machine)
    driver = None if is_replaced else version_or_none(machine.driver or "")
    if not machine.gpus:
        yield not_checked("GPU code", "no GPU was seen")
    elif not (needs.sass or needs.ptx):
        yield not_checked("GPU code", "the wheel's architectures are not known")
    else:
        for name, capability in dict.fromkeys((gpu.name, gpu.capability) for gpu in machine.gpus):
            if capability:
                yield _check_gpu(needs, name, capability, driver)
            else:
                yield not_checked(name, "its compute capability is not known")
