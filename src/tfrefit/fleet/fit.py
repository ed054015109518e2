"""Whether a wheel serves a machine: a quick comparison of versions first, and then the doctor's word."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

from packaging.version import Version

from tfrefit.core.versions import Capability, join_capabilities
from tfrefit.doctor.diagnosis import findings
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine, OperatingSystem
from tfrefit.machine.snapshot import Snapshot
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import official_needs

_CAVEATS = ("ptx-only", "older-cuda")  # Findings that the doctor lets pass, and a fitting build avoids.


@cache
def series(version: Version) -> Version:
    return Version(".".join(map(str, version.release[:2])))


class Platform(NamedTuple):
    os: OperatingSystem
    arch: str
    python: Version | None

    @classmethod
    def of(cls, machine: Machine) -> Platform:
        return cls(machine.os, machine.arch, series(machine.python.version) if machine.python else None)


class Offer(NamedTuple):
    """What a builder fixes about its wheels. Capabilities and CPU flags are chosen afterwards."""

    platform: Platform
    cuda: Version
    cudnn: Version
    glibc: Version | None


class Demand(NamedTuple):
    """What a machine has, as far as an offer can be held against it."""

    platform: Platform
    cudas: tuple[Version, ...]
    cudnns: tuple[Version, ...]
    glibc: Version | None
    capabilities: tuple[Capability, ...]


@dataclass(frozen=True)
class Target:
    name: str
    snapshot: Snapshot
    machine: Machine

    @cached_property
    def demand(self) -> Demand:
        machine = self.machine
        return Demand(
            Platform.of(machine),
            tuple(sorted({series(toolkit.version) for toolkit in machine.toolkits})),
            tuple(sorted({series(cudnn.version) for cudnn in machine.cudnns})),
            machine.glibc,
            tuple(sorted({gpu.capability for gpu in machine.gpus if gpu.capability})),
        )


@cache
def _cuda_suits(built: Version, installed: tuple[Version, ...], os: OperatingSystem) -> bool:
    """A later minor release keeps the library's name and its functions; an earlier one may lack some."""
    runtime = nvidia.library_file("cudart", built, os)
    return any(built <= each and nvidia.library_file("cudart", each, os) == runtime for each in installed)


@cache
def _cudnn_suits(built: Version, installed: tuple[Version, ...]) -> bool:
    """TensorFlow's own check at start-up. Where only a library's name is known, the major decides."""
    return any(each.major == built.major and (len(each.release) == 1 or built <= each) for each in installed)


class Rule(NamedTuple):
    fact: str  # The one field of a demand that the rule looks at.
    holds: Callable[[Offer, Any], bool]


RULES: Mapping[str, Rule] = {
    "OS": Rule("platform", lambda offer, platform: offer.platform[:2] == platform[:2]),
    "Python": Rule("platform", lambda offer, platform: offer.platform.python == platform.python),
    "CUDA": Rule("cudas", lambda offer, cudas: _cuda_suits(offer.cuda, cudas, offer.platform.os)),
    "cuDNN": Rule("cudnns", lambda offer, cudnns: _cudnn_suits(offer.cudnn, cudnns)),
    "glibc": Rule("glibc", lambda offer, glibc: not (offer.glibc and glibc) or offer.glibc <= glibc),
    "GPU": Rule("capabilities", lambda offer, gpus: all(nvidia.can_target(offer.cuda, gpu) for gpu in gpus)),
}


def first_broken_rule(offer: Offer, demand: Demand) -> str | None:
    return next(
        (name for name, rule in RULES.items() if not rule.holds(offer, getattr(demand, rule.fact))), None
    )


def in_words(side: Offer | Demand) -> dict[str, str]:
    """One side of each rule."""

    def listed(versions: Iterable[Version | None]) -> str:
        return ", ".join(str(version) for version in versions if version) or "none"

    return {
        "OS": f"{side.platform.os.title()} {side.platform.arch}",
        "Python": listed([side.platform.python]),
        "CUDA": listed([side.cuda] if isinstance(side, Offer) else side.cudas),
        "cuDNN": listed([side.cudnn] if isinstance(side, Offer) else side.cudnns),
        "glibc": listed([side.glibc]),
        "GPU": "" if isinstance(side, Offer) else join_capabilities(side.capabilities) or "none",
    }


def mismatch(offer: Offer, target: Target, lead_in: str) -> str | None:
    """The first broken rule, as a sentence."""
    rule = first_broken_rule(offer, target.demand)
    if rule is None:
        return None
    offered = "CUDA" if rule == "GPU" else rule
    ours, theirs = in_words(offer)[offered], in_words(target.demand)[rule]
    return f"{lead_in} {offered} {ours}, and {target.name} has {rule} {theirs}."


class Fit(IntEnum):
    NONE = 0
    WITH_CAVEATS = 1  # After a fix of the search path, or with a finding that another wheel would not have.
    AS_IT_IS = 2


@dataclass(frozen=True)
class Opinion:
    fit: Fit
    remarks: tuple[str, ...]


def doctors_opinion(needs: Needs, target: Target) -> Opinion:
    found = findings(needs, target.snapshot, target.machine)
    # Only a machine with no GPU is told that it has no driver, and a login node may well install a wheel.
    blocking = [finding for finding in found if finding.blocking and finding.kind != "no-driver"]
    if any(not finding.path_fix for finding in blocking):
        return Opinion(Fit.NONE, tuple(finding.text for finding in blocking))
    doubtful = blocking or any(finding.kind in _CAVEATS for finding in found)
    return Opinion(Fit.WITH_CAVEATS if doubtful else Fit.AS_IT_IS, tuple(finding.text for finding in found))


def official_opinion(release: Version, target: Target) -> tuple[str, Opinion]:
    """The requirement that installs the official GPU wheel, and how that fits."""
    needs = official_needs(release, target.machine.os)
    installed = {version.major for version in target.demand.cudas}
    if not (needs and needs.cuda and needs.cuda.major in installed):
        return "", Opinion(Fit.NONE, ())
    return f"{needs.name}=={needs.version}", doctors_opinion(needs, target)
