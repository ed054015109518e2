"""The last resorts: installing another CUDA or cuDNN, for this wheel or for a build."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from packaging.version import Version

from tfrefit.core.versions import Capability, short
from tfrefit.doctor import changes
from tfrefit.doctor.installs import seems_for_other_cuda
from tfrefit.doctor.releases import nearest_releases
from tfrefit.doctor.trial import Offer, Way, porting, try_out
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine
from tfrefit.machine.snapshot import Snapshot
from tfrefit.plan.limits import check_limits
from tfrefit.plan.model import Notes
from tfrefit.releases import tag_of
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import libraries_for


def install_libraries(needs: Needs, snapshot: Snapshot, machine: Machine) -> Offer | None:
    """As little as will do."""
    if not needs.cuda or needs.os != machine.os:
        return None
    has_own_cudnn = any(not seems_for_other_cuda(needs, one, machine) for one in machine.cudnns)
    for adds_cudnn, adds_cuda in product((False, True), repeat=2):
        is_possible = bool(needs.cudnn) if adds_cudnn else adds_cuda and (has_own_cudnn or not needs.cudnn)
        if not is_possible:
            continue
        after = changes.with_cuda(snapshot, needs) if adds_cuda else snapshot
        if trial := try_out(Way(needs), changes.with_cudnn(after, needs) if adds_cudnn else after):
            cuda = f"CUDA {short(needs.cuda)}"
            others = (one.file for one in needs.libraries if one.at_import and "nccl" in one.file)
            names = [cuda, *others] * adds_cuda + [f"cuDNN {needs.cudnn} for {cuda}"] * adds_cudnn
            lead = (
                f"Install {' and '.join(names)} beside what is there; a folder of your own, "
                "first on the search path, will do."
            )
            return trial.offer("install", lead)
    return None


def _source_limits(release: Needs, cuda: Version, gpus: tuple[Capability, ...]) -> Notes:
    of_gpus = (check_limits(release.version, release.os, "capability", str(gpu)) for gpu in gpus)
    return sum(of_gpus, check_limits(release.version, release.os, "cuda", str(cuda)))


def install_and_rebuild(wanted: Needs, snapshot: Snapshot, machine: Machine) -> Offer | None:
    """With upstream's own CUDA for that release, or the first of that major version to know the GPUs."""
    gpus = machine.capabilities
    firsts = [span[0] for span in map(nvidia.cuda_range_for, gpus) if span]
    for release in nearest_releases(wanted, machine.os):
        assert release.cuda and release.cudnn
        cuda = max([release.cuda, *firsts])
        serves = cuda.major == release.cuda.major and all(nvidia.can_target(cuda, gpu) for gpu in gpus)
        limits = _source_limits(release, cuda, gpus)
        if not serves or limits.problems:
            continue
        built = replace(
            release,
            version=Version(f"{release.version}+own"),
            arch=machine.arch,
            cuda=cuda,
            libraries=libraries_for(release.version, machine.os, cuda, release.cudnn),
            sass=gpus,
            cpu_flags=(),
            glibc=None,
            glibcxx=None,
        )
        after = changes.with_cudnn(changes.with_cuda(snapshot, built), built)
        if trial := try_out(Way(built, is_another=True), after):
            compiler = nvidia.compiler_limit(cuda, "msvc" if machine.os == "windows" else "gcc")
            lead = (
                f"Install the CUDA {short(cuda)} toolkit, cuDNN {release.cudnn} or a later "
                f"{release.cudnn.major}.x for it and a compiler ({compiler}) beside what is there, "
                f"and build {release.version} (it takes hours)."
            )
            check = (
                f"`tf-refit configure --tag {tag_of(release.version)}` then names whatever is still lacking."
            )
            closing = (*(f"Open risk: {doubt}" for doubt in limits.doubts), check, porting(wanted, built))
            return trial.offer("install", lead, *closing, version=release.version, doubts=limits.doubts)
    return None
