"""All that a lab's builders offer for one release, and which offers each machine accepts.

The doctor is asked only about the pairs that a plan would use, since asking about all is quadratic.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tfrefit.core.settings import Settings
from tfrefit.core.versions import Capability
from tfrefit.fleet.builders import Builder
from tfrefit.fleet.cover import bits
from tfrefit.fleet.fit import (
    Demand,
    Fit,
    Offer,
    Opinion,
    Platform,
    Target,
    doctors_opinion,
    first_broken_rule,
)
from tfrefit.plan.decide import decide
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import judge
from tfrefit.wheel.model import Needs

Capabilities = tuple[Capability, ...]


class Offers:
    """Offers are numbered, newest toolchain first, and sets of them are bit masks."""

    def __init__(self, builders: Iterable[Builder], settings: Settings) -> None:
        self._settings = replace(settings, cpu_flags=())
        self._builders: dict[Offer, dict[object, list[Builder]]] = {}
        for builder in builders:
            self._builders.setdefault(builder.offer, {}).setdefault(builder.likeness, []).append(builder)
        self._offers = sorted(
            self._builders, key=lambda offer: (offer.cuda, offer.cudnn, str(offer)), reverse=True
        )
        self._on_platform: dict[Platform, list[int]] = {}
        for number, offer in enumerate(self._offers):
            self._on_platform.setdefault(offer.platform, []).append(number)
        self._plausible: dict[Demand, int] = {}
        self._needs: dict[tuple[int, Capabilities], Needs | None] = {}

    def plausible(self, demand: Demand) -> int:
        if demand not in self._plausible:
            numbers = self._on_platform.get(demand.platform, ())
            self._plausible[demand] = sum(
                1 << number for number in numbers if not first_broken_rule(self._offers[number], demand)
            )
        return self._plausible[demand]

    def able(self, number: int, capabilities: Capabilities) -> Iterable[list[Builder]]:
        """The groups of like builders that can make this offer's wheel for these GPUs."""
        settings = replace(self._settings, compute=capabilities)
        groups = self._builders[self._offers[number]].values()
        return (group for group in groups if not judge(group[0].toolchain, settings).problems)

    def needs(self, number: int, capabilities: Capabilities) -> Needs | None:
        if (number, capabilities) not in self._needs:
            group = next(iter(self.able(number, capabilities)), None)
            settings = replace(self._settings, compute=capabilities)
            self._needs[number, capabilities] = (
                needs_of(decide(group[0].toolchain, settings)) if group else None
            )
        return self._needs[number, capabilities]


@dataclass
class Seeker:
    """A machine that needs a wheel. Its `hopes` shrink as the doctor turns offers down."""

    target: Target
    offers: Offers
    hopes: int
    enough: Fit = Fit.AS_IT_IS
    opinions: dict[int, Opinion] = field(default_factory=dict)

    def accepts(self, number: int) -> bool:
        if number not in self.opinions:
            needs = self.offers.needs(number, self.target.demand.capabilities)
            self.opinions[number] = doctors_opinion(needs, self.target) if needs else Opinion(Fit.NONE, ())
        if self.opinions[number].fit < self.enough:
            self.hopes &= ~(1 << number)
        return bool(self.hopes >> number & 1)

    def first_accepted(self, among: int) -> int | None:
        return next((number for number in bits(self.hopes & among) if self.accepts(number)), None)

    def settle_for_caveats(self) -> None:
        self.enough = Fit.WITH_CAVEATS
        self.hopes = sum(
            1 << number for number, opinion in self.opinions.items() if opinion.fit >= self.enough
        )
