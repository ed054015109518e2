"""Chooses, from the action graph, the steps that are most likely to fail for what they cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from tfrefit.preflight.includes import Includes, is_installed
from tfrefit.preflight.table import table
from tfrefit.progress.graph import Graph, configuration_of
from tfrefit.progress.steps import Kind, Step
from tfrefit.source.labels import dependency_of

_LINK = "link"
_LIBRARY_SUFFIXES = (".so", ".dll", ".pyd")


@dataclass(frozen=True)
class Risks:
    wanted: tuple[Step, ...]  # Those to ask for.
    steps: tuple[Step, ...]  # With all that they need.
    link: Step | None
    first: tuple[Step, ...] = ()  # Those of `wanted` that face CUDA, cuDNN or Python, if the rest take long.


def _bits(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers))


class _Selection:
    """Steps are known by their place in the graph, and sets of them are bits."""

    def __init__(self, graph: Graph, jobs: int) -> None:
        self.wanted: list[int] = []
        self.held = 0
        self._closures = graph.closures
        self._kinds: defaultdict[Kind, int] = defaultdict(int)
        for number, step in enumerate(graph.steps):
            self._kinds[step.kind] |= 1 << number
        limits = table().riskiest
        share = max(limits.share * self._seconds(~0), limits.least_seconds)
        self._budget = min(share, limits.most_minutes * 60 * jobs)
        self._alone = cache(lambda number: self._seconds(self._closures[number]))

    def _seconds(self, bits: int) -> float:
        return sum(kind.seconds * (bits & members).bit_count() for kind, members in self._kinds.items())

    def _with(self, numbers: Iterable[int]) -> int:
        bits = self.held
        for number in numbers:
            bits |= self._closures[number]
        return bits

    def cost(self, *numbers: int) -> float:
        """Of the whole selection, with these in it."""
        return self._seconds(self._with(numbers))

    def could_fit(self, number: int) -> bool:
        """Most steps need too much even alone, and this is remembered."""
        return self._alone(number) <= self._budget

    def add(self, *numbers: int) -> bool:
        if self.cost(*numbers) > self._budget:
            return False
        self.wanted += numbers
        self.held = self._with(numbers)
        return True

    def add_one_of(self, numbers: Sequence[int]) -> int | None:
        """The cheapest, if it fits. One that is held already costs nothing."""
        cheapest = min(filter(self.could_fit, numbers), key=self.cost, default=None)
        return cheapest if cheapest is not None and self.add(cheapest) else None

    def add_one_of_each(self, groups: Iterable[Sequence[int]]) -> None:
        """The cheapest group first, so that a costly one cannot use up the budget."""
        for group in sorted(groups, key=lambda group: min(map(self.cost, group))):
            self.add_one_of(group)


def _add_link(
    selection: _Selection, graph: Graph, candidates: Sequence[int], sought: Sequence[int]
) -> int | None:
    """A program before a library, which may leave a symbol undefined. `sought` is what it should hold."""
    links = [number for number in candidates if graph.steps[number].kind.name == _LINK]
    programs = [n for n in links if not any(suffix in graph.steps[n].file for suffix in _LIBRARY_SUFFIXES)]
    for bits in sought:
        for group in (programs, links):
            if (link := selection.add_one_of([n for n in group if graph.closures[n] & bits])) is not None:
                return link
    return None


def choose_risks(graph: Graph, includes: Includes, jobs: int) -> Risks:
    """In order of risk, until the budget is spent: first what faces CUDA, cuDNN and Python."""
    steps, selection = graph.steps, _Selection(graph, jobs)
    # Only a rule's own step, in the target's configuration, can be asked for by its label.
    candidates = [
        number
        for number, step in enumerate(steps)
        if configuration_of(step.output) == configuration_of(graph.root_output)
        and step.label != graph.root
        and not step.is_of_aspect
        and selection.could_fit(number)
    ]
    dependencies: defaultdict[str, list[int]] = defaultdict(list)
    kinds: defaultdict[tuple[str, str, str | None, bool], list[int]] = defaultdict(list)
    faces: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
    own = []
    for number in candidates:
        step = steps[number]
        dependency = dependency_of(step.label)
        if step.kind.name != _LINK:
            kinds[step.mnemonic, step.kind.name, dependency, step.has_variables].append(number)
        if step.source and dependency:
            dependencies[dependency].append(number)
        elif step.source:
            own.append(number)
            for header in includes.every(step.source):
                faces[header, ".cu" in step.file].append(number)
    direct = [n for n in own if any(map(is_installed, includes.direct(steps[n].source or "")))]

    def add_users_of_headers(*, installed: bool) -> None:
        """A header that one compiler finds, the other may not. A file that names it surely reaches it."""
        groups = [
            [n for n in group if header in includes.direct(steps[n].source or "")] or group
            for (header, _), group in sorted(faces.items())
            if is_installed(header) == installed
        ]
        selection.add_one_of_each(groups)

    add_users_of_headers(installed=True)
    first, cost_of_first = tuple(steps[number] for number in selection.wanted), selection.cost()
    selection.add_one_of_each(kinds.values())
    link = _add_link(selection, graph, candidates, [_bits(direct), _bits(own), ~0])
    # A dependency that compiles may still not be the version that TensorFlow is written for.
    add_users_of_headers(installed=False)
    for number in sorted(direct, key=selection.cost):
        selection.add(number)
    for group in sorted(dependencies.values(), key=lambda group: selection.cost(*group)):
        selection.add(*group)
    return Risks(
        tuple(steps[number] for number in dict.fromkeys(selection.wanted)),
        tuple(step for number, step in enumerate(steps) if selection.held >> number & 1),
        None if link is None else steps[link],
        first if selection.cost() - cost_of_first > table().riskiest.least_seconds else (),
    )
