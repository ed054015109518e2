"""All that a lab's builders offer, what they can make of one release, and what each machine accepts.

Wheels are examined only on the machines that a plan would give them to, since trying all is quadratic.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tfrefit.core.request import Request
from tfrefit.core.versions import Capability
from tfrefit.doctor.choice import FitResult, opinion_on
from tfrefit.doctor.fit import Fit
from tfrefit.doctor.installs import cuda_serves, cudnn_serves
from tfrefit.fleet.builders import Builder, assessment_of, builders_on
from tfrefit.fleet.cover import bits, mask_of
from tfrefit.fleet.fit import RULES, Demand, Offer, Platform, Target
from tfrefit.machine.nvidia import code_for
from tfrefit.machine.tools import can_fetch
from tfrefit.plan.decide import recipe_of
from tfrefit.plan.eras import profile_from_tables
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import Assessment, assess
from tfrefit.releases import version_of_tag
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import libraries_for

Capabilities = tuple[Capability, ...]


class Offers:
    """The same for every release. Numbered, oldest toolchain first, so that a set of them is a bit mask."""

    def __init__(self, targets: Sequence[Target], request: Request) -> None:
        self.targets = targets
        alike: dict[Offer, dict[object, list[Builder]]] = {}
        for target in targets:
            for builder in builders_on(target.host_name, target.machine, request):
                alike.setdefault(builder.offer, {}).setdefault(builder.likeness, []).append(builder)
        self.numbered = sorted(alike, key=lambda offer: (offer.cuda, offer.cudnn, str(offer)))
        self.builders = [list(alike[offer].values()) for offer in self.numbered]  # In groups of like ones.
        self.on_platform: dict[Platform, int] = {}
        for number, offer in enumerate(self.numbered):
            self.on_platform[offer.platform] = self.on_platform.get(offer.platform, 0) | 1 << number
        self._passing: dict[tuple[str, object], int] = {}
        self.plausible = {target.name: self._breaking_no_rule(target.demand) for target in targets}

    def _breaking_no_rule(self, demand: Demand) -> int:
        """Returns the offers that break no rule. Each rule is tried once for each value of its fact."""
        mask = -1
        for name, rule in RULES.items():
            key = (name, fact := getattr(demand, rule.fact))
            if key not in self._passing:
                self._passing[key] = mask_of(
                    n for n, one in enumerate(self.numbered) if rule.holds(one, fact)
                )
            mask &= self._passing[key]
        return mask


class Builds:
    """What the offers come to for one release. Each is judged only when a machine asks for it."""

    def __init__(self, offers: Offers, request: Request) -> None:
        assert request.tag
        self.offers, self.request = offers, replace(request, cpu_flags=())
        self.release = version_of_tag(request.tag)
        self.open = sum(offers.on_platform.values())  # Those not yet known to fail whatever the GPU.
        self._confirmed = 0
        self._as_demanding: dict[tuple[int, Capabilities], int] = {}
        self._needs: dict[tuple[int, Capabilities], Needs | None] = {}

    def _builds_for_some_gpu(self, builder: Builder) -> bool:
        machine = replace(builder.toolchain.machine, gpus=())
        profile = profile_from_tables(self.release, machine.os)
        toolchain = replace(builder.toolchain, machine=machine)
        if (
            not (toolchain.cuda and toolchain.cuda.lacks)
            and not assess(toolchain, self.request, profile, any_gpu=True).problems
        ):
            return True
        if not (can_fetch(machine, self.request) and builder.offer.platform.python in profile.pythons):
            return False
        found = assessment_of(replace(builder, toolchain=toolchain), self.request, any_gpu=True)
        return found is not None and not found.problems

    def any_open(self, among: int) -> bool:
        """Whether one of these offers can build this release at all."""
        if among & self._confirmed:
            return True
        for number in bits(among & self.open):
            if any(self._builds_for_some_gpu(group[0]) for group in self.offers.builders[number]):
                self._confirmed |= 1 << number
                return True
            self.open &= ~(1 << number)
        return False

    def able(self, number: int, capabilities: Capabilities) -> Iterator[tuple[Assessment, list[Builder]]]:
        """The groups of like builders that can make this offer's wheel for these GPUs."""
        request = replace(self.request, compute=capabilities)
        for group in self.offers.builders[number]:
            if (found := assessment_of(group[0], request)) and not found.problems:
                yield found, group

    def needs(self, number: int, capabilities: Capabilities) -> Needs | None:
        """Returns the needs of an offer's wheel for these GPUs. None if it cannot be built."""
        if (key := (number, capabilities)) not in self._needs:
            self._needs[key] = None
            if self.any_open(1 << number) and (first := next(self.able(number, capabilities), None)):
                needs = needs_of(recipe_of(first[0], self.request))
                self._needs[key] = replace(needs, glibc=self.offers.numbered[number].glibc)
        return self._needs[key]

    def as_demanding(self, number: int, gpus: Capabilities) -> int:
        """The offers that fit no machine with these GPUs better than this one does."""

        def contents(offer: Offer) -> object:
            assert offer.cuda and offer.cudnn
            code = [code_for(offer.cuda, gpu) for gpu in gpus]
            return code, libraries_for(self.release, offer.platform.os, offer.cuda, offer.cudnn)

        if (key := (number, gpus)) not in self._as_demanding:
            this = self.offers.numbered[number]
            assert this.cuda and this.cudnn
            self._as_demanding[key] = 1 << number | mask_of(
                n
                for n in bits(self.offers.on_platform[this.platform])
                if (other := self.offers.numbered[n]).cuda
                and other.cudnn
                and cuda_serves(this.cuda, other.cuda, this.platform.os)
                and cudnn_serves(this.cudnn, other.cudnn, self.release)
                and contents(other) == contents(this)
            )
        return self._as_demanding[key]


@dataclass
class Shortlist:
    """The offers that one machine may still take. It shrinks as their wheels are examined."""

    target: Target
    builds: Builds
    refused: int = 0
    with_caveats: int = 0
    takes_caveats: bool = False
    opinions: dict[int, FitResult] = field(default_factory=dict)

    @property
    def offers(self) -> int:
        possible = self.builds.offers.plausible[self.target.name] & self.builds.open & ~self.refused
        return possible if self.takes_caveats else possible & ~self.with_caveats

    def accepts(self, number: int) -> bool:
        if self.offers >> number & 1 and number not in self.opinions:
            gpus = self.target.demand.capabilities
            needs = self.builds.needs(number, gpus)
            if needs is None:
                self.refused |= 1 << number
                return False
            self.opinions[number] = opinion = opinion_on(needs, self.target)
            if opinion.fit is Fit.NONE:
                self.refused |= self.builds.as_demanding(number, gpus)
            elif opinion.fit is Fit.WITH_CAVEATS:
                self.with_caveats |= self.builds.as_demanding(number, gpus)
        return bool(self.offers >> number & 1)

    def first_accepted(self, among: int = -1) -> int | None:
        return next((number for number in bits(self.offers & among) if self.accepts(number)), None)
