"""Which wheels are worth examining for a machine of a lab. The verdict itself is `doctor.fit.examine`'s.

The rules here are stricter than that by design: a lab's own wheel is never given to a machine with an
older CUDA than its builder's, which only mostly works, nor to one whose Python is not known.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from packaging.version import Version

from tfrefit.core.versions import Capability, join_capabilities, series
from tfrefit.doctor.fit import Examination, Fit, examine, findings_in
from tfrefit.doctor.installs import cuda_serves, cudnn_serves
from tfrefit.doctor.prebuilt import cuda_from_pip
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine, OperatingSystem
from tfrefit.machine.snapshot import Snapshot
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import official_needs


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
    # Of the wheels examined so far. Machines that are copies of each other share one.
    opinions: dict[Needs, FitResult] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def demand(self) -> Demand:
        machine = self.machine
        return Demand(
            Platform.of(machine),
            tuple(sorted({series(toolkit.version) for toolkit in machine.toolkits})),
            tuple(sorted({series(cudnn.version) for cudnn in machine.cudnns})),
            machine.glibc,
            machine.capabilities,
        )


class Rule(NamedTuple):
    fact: str  # The one field of a demand that the rule looks at.
    holds: Callable[[Offer, Any], bool]


RULES: Mapping[str, Rule] = {
    "OS": Rule("platform", lambda offer, platform: offer.platform[:2] == platform[:2]),
    "Python": Rule("platform", lambda offer, platform: offer.platform.python == platform.python),
    "CUDA": Rule(
        "cudas", lambda offer, cudas: any(cuda_serves(offer.cuda, one, offer.platform.os) for one in cudas)
    ),
    "cuDNN": Rule(
        "cudnns", lambda offer, cudnns: any(cudnn_serves(offer.cudnn, one, None) for one in cudnns)
    ),
    "glibc": Rule("glibc", lambda offer, glibc: not (offer.glibc and glibc) or offer.glibc <= glibc),
    "GPU": Rule("capabilities", lambda offer, gpus: all(nvidia.can_serve(offer.cuda, gpu) for gpu in gpus)),
}


def first_broken_rule(offer: Offer, demand: Demand) -> str | None:
    return next(
        (name for name, rule in RULES.items() if not rule.holds(offer, getattr(demand, rule.fact))), None
    )


def in_words(side: Offer | Demand) -> dict[str, str]:
    """Describes an offer's or a machine's side of each rule."""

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
    """The first rule that keeps a finished wheel from the machine, as a sentence."""
    rule = first_broken_rule(offer, target.demand)
    # For a finished wheel, the code that it holds decides.
    if rule is None or rule == "GPU":
        return None
    ours, theirs = in_words(offer)[rule], in_words(target.demand)[rule]
    return f"{lead_in} {rule} {ours}, and {target.name} has {rule} {theirs}."


@dataclass(frozen=True)
class FitResult:
    """How a wheel fits a machine: the part of an examination that a plan keeps."""

    fit: Fit
    remarks: tuple[str, ...]
    misfits: tuple[str, ...] = ()  # The kinds of finding that rule the wheel out.


def _opinion(seen: Examination) -> FitResult:
    if fit := seen.fit:
        found = findings_in(seen.as_found)
        return FitResult(fit, tuple(f"{one.text} {one.advice}" if one.advice else one.text for one in found))
    reasons = tuple(one.text for one in seen.misfits) or ("Its snapshot does not show which CUDA it loads.",)
    return FitResult(fit, reasons, tuple(one.kind for one in seen.misfits))


def opinion_on(needs: Needs, target: Target) -> FitResult:
    if (opinion := target.opinions.get(needs)) is None:
        opinion = target.opinions[needs] = _opinion(examine(needs, target.snapshot, target.machine))
    return opinion


def system_library_notes(system_libs: Sequence[str]) -> tuple[str, ...]:
    """What to tell a machine that gets a wheel built with --system-libs. No snapshot lists such libraries."""
    if not system_libs:
        return ()
    return (
        f"This wheel was built with the system's {', '.join(system_libs)}, and does not bring them. "
        "Install those that are shared libraries, in the builder's versions, before you import it.",
    )


def _with_cuda_from_pip(needs: Needs, target: Target) -> FitResult:
    if (opinion := target.opinions.get(needs)) is None:
        offer = cuda_from_pip(needs, target.snapshot)
        if offer and offer.outcome.snapshot.driver == target.snapshot.driver:  # No plan counts on a new one.
            opinion = FitResult(Fit.WITH_CAVEATS, (offer.remedy.text,))
        else:
            opinion = FitResult(Fit.NONE, ())
        target.opinions[needs] = opinion
    return opinion


def official_opinion(release: Version, target: Target) -> tuple[str, FitResult]:
    """The requirement that installs the official GPU wheel, and how that fits."""
    demand = target.demand
    needs, python = official_needs(release, demand.platform.os), demand.platform.python
    if needs and needs.cuda and (python is None or python in needs.pythons):
        if any(cuda.major == needs.cuda.major for cuda in demand.cudas):
            return f"{needs.name}=={needs.version}", opinion_on(needs, target)
        if not demand.cudas:
            return f"{needs.name}[and-cuda]=={needs.version}", _with_cuda_from_pip(needs, target)
    return "", FitResult(Fit.NONE, ())
