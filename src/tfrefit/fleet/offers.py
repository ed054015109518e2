"""All that a lab's builders offer for one release, and which offers each machine accepts.

The doctor is asked only about the pairs that a plan would use, since asking about all is quadratic.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from tfrefit.core.settings import Settings
from tfrefit.core.versions import Capability
from tfrefit.fleet.builders import Builder
from tfrefit.fleet.cover import bits
from tfrefit.fleet.fit import (
    RULES,
    Demand,
    Fit,
    Offer,
    Opinion,
    Platform,
    Target,
    doctors_opinion,
)
from tfrefit.plan.decide import decide
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import judge, version_of_tag
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import libraries_for

Capabilities = tuple[Capability, ...]


class Offers:
    """Offers are numbered, oldest toolchain first, and sets of them are bit masks."""

    def __init__(self, builders: Iterable[Builder], settings: Settings) -> None:
        assert settings.tag
        self._release, self._settings = version_of_tag(settings.tag), replace(settings, cpu_flags=())
        self._builders: dict[Offer, dict[object, list[Builder]]] = {}
        for builder in builders:
            self._builders.setdefault(builder.offer, {}).setdefault(builder.likeness, []).append(builder)
        self._offers = sorted(self._builders, key=lambda offer: (offer.cuda, offer.cudnn, str(offer)))
        self._on_platform: dict[Platform, dict[int, Offer]] = {}
        for number, offer in enumerate(self._offers):
            self._on_platform.setdefault(offer.platform, {})[number] = offer
        self._passing: dict[tuple[str, object], int] = {}
        self._as_demanding: dict[int, int] = {}
        self._needs: dict[int, Needs] = {}
        self._supported: set[Capability] = set()
        self._refused: set[tuple[int, Capabilities]] = set()

    def plausible(self, demand: Demand) -> int:
        """The offers that break no rule. Few machines are alike, but each of their facts recurs."""
        mask = -1
        for name, rule in RULES.items():
            key = (name, fact := getattr(demand, rule.fact))
            if key not in self._passing:
                self._passing[key] = sum(
                    1 << n for n, offer in enumerate(self._offers) if rule.holds(offer, fact)
                )
            mask &= self._passing[key]
        return mask

    def as_demanding(self, number: int) -> int:
        """The offers that load the same libraries and want them no older. None can fit a machine better."""

        def libraries(offer: Offer) -> object:
            return libraries_for(self._release, offer.platform.os, offer.cuda, offer.cudnn)

        if number not in self._as_demanding:
            this = self._offers[number]
            self._as_demanding[number] = sum(
                1 << n
                for n, other in self._on_platform[this.platform].items()
                if other.cuda >= this.cuda
                and other.cudnn >= this.cudnn
                and libraries(other) == libraries(this)
            )
        return self._as_demanding[number]

    def able(self, number: int, capabilities: Capabilities) -> Iterator[list[Builder]]:
        """The groups of like builders that can make this offer's wheel for these GPUs."""
        settings = replace(self._settings, compute=capabilities)
        groups = self._builders[self._offers[number]].values()
        return (group for group in groups if not judge(group[0].toolchain, settings).problems)

    def needs(self, number: int, capabilities: Capabilities) -> Needs | None:
        """Of a plausible offer's wheel for these GPUs. None if the release cannot be built so."""
        # A release objects to a toolchain or to a GPU, never to the pair, so each is tried only once.
        if number not in self._needs or not self._supported.issuperset(capabilities):
            group = (number, capabilities) not in self._refused and next(
                self.able(number, capabilities), None
            )
            if not group:
                self._refused.add((number, capabilities))
                return None
            self._needs[number] = needs_of(
                decide(group[0].toolchain, replace(self._settings, compute=capabilities))
            )
            self._supported.update(capabilities)
        return replace(self._needs[number], sass=capabilities, ptx=capabilities[-1:])


@dataclass
class Seeker:
    """A machine that needs a wheel. Its hopes shrink as the doctor turns offers down."""

    target: Target
    offers: Offers
    possible: int
    doubtful: int = 0
    takes_caveats: bool = False
    opinions: dict[int, Opinion] = field(default_factory=dict)

    @property
    def hopes(self) -> int:
        return self.possible if self.takes_caveats else self.possible & ~self.doubtful

    def accepts(self, number: int) -> bool:
        if self.hopes >> number & 1 and number not in self.opinions:
            needs = self.offers.needs(number, self.target.demand.capabilities)
            if needs is None:
                self.possible &= ~(1 << number)
                return False
            self.opinions[number] = opinion = doctors_opinion(needs, self.target)
            if opinion.fit is Fit.NONE:
                self.possible &= ~self.offers.as_demanding(number)
            elif opinion.fit is Fit.WITH_CAVEATS:
                self.doubtful |= self.offers.as_demanding(number)
        return bool(self.hopes >> number & 1)

    def first_accepted(self, among: int) -> int | None:
        return next((number for number in bits(self.hopes & among) if self.accepts(number)), None)
