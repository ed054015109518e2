"""The ways out, cheapest first. All but the last resort leave the installed CUDA and cuDNN alone."""

from __future__ import annotations

from packaging.version import Version

from tfrefit.core.versions import short, within
from tfrefit.doctor import shell
from tfrefit.doctor.fit import Examination
from tfrefit.doctor.model import Finding, Remedy, rules
from tfrefit.doctor.rebuild import rebuild_remedy
from tfrefit.doctor.releases import official_remedy, pip
from tfrefit.machine.model import Machine
from tfrefit.machine.snapshot import Snapshot
from tfrefit.wheel.model import Needs

_NEEDS_AN_ADMINISTRATOR = {"driver-too-old", "ptx-too-new"}
_NOT_INSTALLED = {"wrong-cuda", "cuda-missing", "wrong-cudnn", "cudnn-missing"}
_INSTALLABLE = _NOT_INSTALLED | {"cudnn-version", "cudnn-for-other-cuda", "library-missing"}
_NO_EDITING = (
    "Editing build_info.py or renaming a library will not help: the binaries need that very version."
)


def _steps(seen: Examination, machine: Machine) -> list[str]:
    advice = (obstacle.advice for obstacle in seen.obstacles)
    return list(dict.fromkeys(filter(None, (*advice, shell.path_step(seen, machine.os)))))


def _keeping_the_wheel(seen: Examination, machine: Machine) -> Remedy | None:
    if not all(obstacle.advice for obstacle in seen.obstacles):
        return None
    text = " ".join([*_steps(seen, machine), "No rebuild is needed."])
    script = shell.path_fix(seen, machine.os)
    return Remedy("manual" if seen.obstacles else "path", text, *script.variants)


def _is_cured_by(kinds: set[str], obstacles: list[Finding]) -> bool:
    return {obstacle.kind for obstacle in obstacles if not obstacle.advice} <= kinds


def _cuda_from_pip(needs: Needs, seen: Examination, machine: Machine) -> Remedy | None:
    is_offered = needs.os == "linux" and needs.name == "tensorflow" and not needs.version.local
    if not (is_offered and within(needs.version, rules().has_cuda_extra)):
        return None
    if not _is_cured_by(_NOT_INSTALLED, seen.obstacles):
        return None
    text = "Let pip put the CUDA and cuDNN that it needs into this Python's environment (some gigabytes)."
    script = pip(machine, "install", f"tensorflow[and-cuda]=={needs.version}")
    script += shell.path_fix(seen, needs.os)
    return Remedy("pip-cuda", " ".join([text, *_steps(seen, machine)]), *script.variants)


def _last_resort(needs: Needs, seen: Examination, machine: Machine) -> Remedy | None:
    if not needs.cuda or not _is_cured_by(_INSTALLABLE, seen.obstacles):
        return None
    kinds = {obstacle.kind for obstacle in seen.obstacles}
    lacking = {
        f"CUDA {short(needs.cuda)}": kinds & {"wrong-cuda", "cuda-missing"},
        f"cuDNN {needs.cudnn} for CUDA {short(needs.cuda)}": any("cudnn" in kind for kind in kinds),
    } | {file: True for one in seen.obstacles if one.kind == "library-missing" for file in one.libraries}
    names = " and ".join(name for name, is_lacking in lacking.items() if is_lacking)
    text = f"Install {names} beside what is there; a folder of your own on the search path will do."
    return Remedy("install", " ".join([text, *_steps(seen, machine)]))


def remedies_for(
    needs: Needs, seen: Examination, snapshot: Snapshot, machine: Machine
) -> tuple[list[Remedy], list[str]]:
    """The remedies, and those that are ruled out."""
    keep, obstacles = _keeping_the_wheel(seen, machine), seen.obstacles
    kinds = {obstacle.kind for obstacle in obstacles}
    if keep and not seen.misfits:
        return [keep], []
    release, misses = official_remedy(needs, snapshot, machine)
    rebuild, refusals = rebuild_remedy(needs, obstacles, snapshot, machine)
    from_pip = None if keep else _cuda_from_pip(needs, seen, machine)
    order = [release, keep] if kinds & _NEEDS_AN_ADMINISTRATOR else [keep, release]
    order += [from_pip, rebuild]
    if release and Version(release.version or "0").major < needs.version.major:
        order.sort(key=lambda remedy: remedy is release)  # Porting code backwards costs more than a build.
    remedies = list(filter(None, order)) or list(filter(None, [_last_resort(needs, seen, machine)]))
    no_editing = [_NO_EDITING] if kinds & {"wrong-cuda", "wrong-cudnn"} else []
    return remedies, no_editing + misses + refusals
