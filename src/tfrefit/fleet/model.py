"""A lab's machines, and the wheels planned for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from tfrefit.batch.model import Built
from tfrefit.core.checks import Status
from tfrefit.core.errors import Problem
from tfrefit.core.request import Request, configure_command
from tfrefit.doctor.choice import needs_with_cuda_from_pip
from tfrefit.fleet.builders import Builder
from tfrefit.fleet.fit import Target
from tfrefit.plan.model import Recipe
from tfrefit.wheel.model import Needs


@dataclass(frozen=True)
class Absent:
    """A host that did not answer, or a file that is no snapshot."""

    name: str
    problem: Problem


class Outcome(Enum):
    WHEEL = "wheel"
    PUBLISHED = "published"
    OFFICIAL = "official"
    NO_GPU = "no GPU"
    NOT_SERVED = "not served"
    NO_SNAPSHOT = "no snapshot"


@dataclass(frozen=True)
class Placement:
    name: str
    outcome: Outcome
    target: Target | None = None
    wheel: str | None = None  # A planned wheel's label, or the requirement of one that exists.
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()  # Installs the wheel that it can take today, whether or not another is planned.


@dataclass(frozen=True)
class PlannedWheel:
    label: str
    recipe: Recipe  # As the first builder would make it.
    targets: tuple[Target, ...]
    builders: tuple[Builder, ...]
    doubts: tuple[str, ...]  # Why this release may not compile on that toolchain.
    request: Request  # Gives it on the first builder.

    @property
    def command(self) -> tuple[str, ...]:
        return tuple(configure_command(self.request))

    @cached_property
    def needs_with_cuda_from_pip(self) -> Needs:
        return needs_with_cuda_from_pip(self.recipe)

    @cached_property
    def builder_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(builder.name for builder in self.builders))


@dataclass(frozen=True)
class FleetPlan:
    tag: str
    wheels: tuple[PlannedWheel, ...]
    placements: tuple[Placement, ...]
    proven_fewest: bool
    built: Mapping[str, Built] = field(default_factory=dict)  # By the wheel's label.

    def count(self, *outcomes: Outcome) -> int:
        return sum(placement.outcome in outcomes for placement in self.placements)

    @property
    def left_out(self) -> int:
        return self.count(Outcome.NOT_SERVED, Outcome.NO_SNAPSHOT)

    @property
    def not_built(self) -> list[str]:
        """The labels of the wheels that this host was asked for, and has not the means to make."""
        return [label for label, each in self.built.items() if each.status is Status.NOT_RUN]

    @property
    def all_well(self) -> bool:
        return not self.left_out and all(each.status is not Status.FAILED for each in self.built.values())
