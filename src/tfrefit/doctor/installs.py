"""Which install a library file belongs to, and whether that copy is fit for a wheel."""

from __future__ import annotations

from packaging.version import Version

from tfrefit.core.versions import short, within
from tfrefit.doctor.model import Finding
from tfrefit.doctor.rules import rules
from tfrefit.machine import layouts, nvidia
from tfrefit.machine.model import Component, CudaToolkit, Machine
from tfrefit.machine.view import FileView
from tfrefit.wheel.model import Needs


def toolkit_of(path: str, machine: Machine, view: FileView) -> CudaToolkit | None:
    key = view.key(path)
    name = (nvidia.parse_library_file(view.split(path)[1]) or ("",))[0]
    owners = (one for one in machine.toolkits if name in one.libraries)
    return next((one for one in owners if view.key(one.libraries[name]) == key), None)


def cudnn_of(path: str, machine: Machine, view: FileView) -> Component | None:
    key = view.key(path)
    return next((one for one in machine.cudnns if one.library and view.key(one.library) == key), None)


def describe_cudnn(cudnn: Component, view: FileView) -> str:
    owner = "conda's " if layouts.conda_prefix(view, cudnn.root) else "pip's " * layouts.is_pip(cudnn.root)
    made_for = f" for CUDA {cudnn.built_for_cuda}" if cudnn.built_for_cuda else ""
    return f"{owner}cuDNN {cudnn.version}{made_for} ({cudnn.library or cudnn.root})"


def describe_toolkits(machine: Machine) -> str:
    return " and ".join(f"CUDA {short(one.version)} in {one.root}" for one in machine.toolkits) or "no CUDA"


def _minor_complaint(needs: Needs, loaded: Version) -> str | None:
    if not needs.cudnn or len(needs.cudnn.release) < 2 or len(loaded.release) < 2:
        return None
    if within(needs.version, rules().needs_same_cudnn_minor):
        return f"cuDNN {short(needs.cudnn)} exactly" if loaded.minor != needs.cudnn.minor else None
    return (
        f"cuDNN {short(needs.cudnn)} or a later {loaded.major}.x"
        if loaded.minor < needs.cudnn.minor
        else None
    )


def is_for_other_cuda(needs: Needs, cudnn: Component) -> bool:
    made_for = cudnn.built_for_cuda
    return bool(needs.cuda and made_for and not nvidia.built_for_suits(made_for, needs.cuda))


def cudnn_flaw(needs: Needs, cudnn: Component | None, view: FileView) -> Finding | None:
    """What is wrong with a cuDNN whose file has the right name."""
    if cudnn is None:
        return None
    if wanted := _minor_complaint(needs, cudnn.version):
        return Finding("cudnn-version", f"It needs {wanted}, and finds {describe_cudnn(cudnn, view)}.")
    if needs.cuda and is_for_other_cuda(needs, cudnn):
        text = f"It uses CUDA {short(needs.cuda)}, and finds {describe_cudnn(cudnn, view)}."
        return Finding("cudnn-for-other-cuda", text)
    return None
