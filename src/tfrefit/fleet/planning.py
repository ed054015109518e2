"""Plans the fewest wheels that serve a lab."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from heapq import heapreplace
from itertools import chain
from operator import and_
from typing import NamedTuple

from packaging.version import Version

from tfrefit.core.errors import Problem
from tfrefit.core.request import Request
from tfrefit.doctor.fit import Fit
from tfrefit.fleet.builders import assessment_of, capabilities_of, common_cpu_flags, recipe_for
from tfrefit.fleet.cover import Cover, bits, mask_of, smallest_cover
from tfrefit.fleet.fit import Target, official_opinion, official_wheel, system_library_notes
from tfrefit.fleet.model import Absent, FleetPlan, Outcome, Placement, PlannedWheel
from tfrefit.fleet.offers import Builds, Offers, Shortlist
from tfrefit.plan.choice import judge, on_merit, pinned
from tfrefit.releases import latest_versions, tag_of

_ANOTHER_TOOLCHAIN_CURES = frozenset({"wrong-cuda", "wrong-cudnn", "cudnn-version"})
_NO_BUILDER = Problem(
    "No other machine can build for it.",
    "Add the snapshot of a builder with its Python, and with CUDA, cuDNN and glibc no newer than its own.",
)


def _for_any_machine(request: Request) -> Request:
    """Without what names this host's toolchain or disks, and what the plan decides."""
    request = replace(request, cuda=None, cudnn=None, nccl=None, tensorrt=None, python=None, compiler=None)
    return replace(request, output_root=None, compute=(), cpu_flags=None, rehearse=False)


def _before_any_build(target: Target, version: Version) -> tuple[Placement | None, bool]:
    """Where the machine stands if nothing is built for it, and whether that is the last word."""
    machine = target.machine
    if not machine.gpus:
        return Placement(target.name, Outcome.NO_GPU, target), True
    if unknown := [gpu.name for gpu in machine.gpus if not gpu.capability]:
        problem = Problem(
            f"The compute capability of {unknown[0]} is not known.",
            'Add it to the snapshot, like "compute_capability": "8.6".',
        )
        return Placement(target.name, Outcome.NOT_SERVED, target, problems=(problem,)), True
    requirement, opinion = official_opinion(version, target)
    if not opinion.fit:
        return None, False
    placement = Placement(target.name, Outcome.OFFICIAL, target, requirement, notes=opinion.remarks)
    return placement, opinion.fit is Fit.AS_IT_IS


def _cover(shortlists: Sequence[Shortlist], provided_for: set[str]) -> Cover:
    """Covers the shortlists, then examines the wheels. A smallest cover that passes is a true smallest."""
    while True:
        waiting = [one for one in shortlists if one.offers]
        cover = smallest_cover(one.offers for one in waiting)
        let_down = [one for one in waiting if one.first_accepted(cover.options) is None]
        if not let_down:
            return cover
        for one in let_down:
            # A wheel that works as things stand is worth a build; one with caveats of its own is not.
            if one.first_accepted() is None and one.target.name not in provided_for:
                one.takes_caveats = True


def _planned_wheel(label: str, shortlists: Sequence[Shortlist], builds: Builds) -> PlannedWheel:
    targets = tuple(one.target for one in shortlists)
    request = replace(builds.request, compute=capabilities_of(targets))
    builders = [
        builder
        for number in bits(reduce(and_, (one.offers for one in shortlists)))
        if all(one.accepts(number) for one in shortlists)
        for _, group in builds.able(number, request.compute)
        for builder in group
    ]
    flags = common_cpu_flags(targets)
    # The best loses none of the CPU flags, and has the newest toolchain.
    builders.sort(key=lambda builder: (builder.offer.cuda, builder.offer.cudnn), reverse=True)
    builders.sort(key=lambda builder: len(flags.difference(builder.toolchain.machine.cpu_flags or ())))
    found = assessment_of(builders[0], request)
    assert found
    recipe = recipe_for(found, targets, request)
    request = pinned(request, recipe, found.toolchain.machine)
    return PlannedWheel(label, recipe, targets, tuple(builders), found.notes.doubts, request)


def _why_not_served(shortlist: Shortlist) -> tuple[Problem, ...]:
    for opinion in shortlist.opinions.values():
        if not opinion.fit and _ANOTHER_TOOLCHAIN_CURES.isdisjoint(opinion.misfits):
            remedy = "No build cures that; `tf-refit doctor` on that machine gives the remedies."
            return tuple(Problem(remark, remedy) for remark in opinion.remarks)
    machine, request = shortlist.target.machine, shortlist.builds.request
    found = judge(machine, request)
    problems = found.problems
    only_runs = found.toolchain.problems and machine.toolkits and machine.cudnns
    return (*problems, _NO_BUILDER) if only_runs or not problems else problems


class _Draft(NamedTuple):
    """A plan that does not yet say why machines are left out, which is slow and needed for one plan only."""

    plan: FleetPlan
    unserved: dict[str, Shortlist]
    choosiest: list[Target]  # For each wheel, the machine that has the fewest others to take.

    def explained(self) -> Iterator[Placement]:
        for each in self.plan.placements:
            shortlist = self.unserved.get(each.name)
            yield replace(each, problems=_why_not_served(shortlist)) if shortlist else each


def _plan_release(targets: Sequence[Target], builds: Builds) -> _Draft:
    placed: dict[str, Placement] = {}
    unserved: dict[str, Shortlist] = {}
    shortlists = []
    for target in targets:
        placement, final = _before_any_build(target, builds.release)
        if placement:
            placed[target.name] = placement
        if not final:
            shortlists.append(Shortlist(target, builds))
    cover = _cover(shortlists, provided_for=set(placed))

    groups: dict[int, list[Shortlist]] = {}
    for one in shortlists:
        name, number = one.target.name, one.first_accepted(cover.options)
        if number is not None:
            groups.setdefault(number, []).append(one)
        elif name not in placed:
            placed[name], unserved[name] = Placement(name, Outcome.NOT_SERVED, one.target), one
    wheels: list[PlannedWheel] = []
    for number in sorted(groups, key=lambda number: -len(groups[number])):
        wheels.append(wheel := _planned_wheel(f"w{len(wheels) + 1}", groups[number], builds))
        for one in groups[number]:
            name = one.target.name
            notes = (*system_library_notes(wheel.recipe.system_libs), *one.opinions[number].remarks)
            placed[name] = Placement(name, Outcome.WHEEL, one.target, wheel.label, notes=notes)
    placements = tuple(placed[target.name] for target in targets)
    plan = FleetPlan(tag_of(builds.release), tuple(wheels), placements, cover.proven)
    choosiest = [min(group, key=lambda one: one.offers.bit_count()).target for group in groups.values()]
    return _Draft(plan, unserved, choosiest)


def _is_left_out(target: Target, builds: Builds, *, examine: bool) -> bool:
    """Unless told to examine wheels, which is slow, it overlooks some machines that are."""
    if not examine:
        plausible = builds.offers.plausible[target.name]
        return not (builds.any_open(plausible) or official_wheel(builds.release, target.demand))
    if Shortlist(target, builds, takes_caveats=True).first_accepted() is not None:
        return False
    return not official_opinion(builds.release, target)[1].fit


def _accepted_offers(target: Target, builds: Builds) -> int:
    shortlist = Shortlist(target, builds)
    shortlist.takes_caveats = shortlist.first_accepted() is None
    return mask_of(filter(shortlist.accepts, bits(shortlist.offers)))


def _fewest_doubts(examined: Iterable[Target], others: Iterable[Target], builds: Builds) -> int:
    """Of a plan that serves all of these. Machines that share no offer cannot share a wheel."""
    count = taken = 0
    for target, offers in chain(
        ((one, _accepted_offers(one, builds)) for one in examined),
        ((one, builds.offers.plausible[one.name] & builds.open) for one in others),
    ):
        if not offers or offers & taken or builds.any_doubtless(offers, target.demand.capabilities):
            continue
        if not official_opinion(builds.release, target)[1].fit:
            count, taken = count + 1, taken | offers & builds.open
    return count


def _best_plan(targets: Sequence[Target], releases: Sequence[Builds]) -> _Draft:
    """Of the releases that leave out the fewest machines, the first of those with the fewest doubts.

    Each release waits in a queue under a lower bound of its rank. The first in the queue has its bound
    raised, by the cheapest means that is left, until the first is one whose plan is known.
    """
    unknown_gpus = sum(any(not gpu.capability for gpu in target.machine.gpus) for target in targets)
    askers = [one for one in targets if one.machine.gpus and all(gpu.capability for gpu in one.machine.gpus)]
    # Those with the fewest offers are the likeliest to be left out, and the cheapest to show it for.
    askers.sort(key=lambda one: releases[0].offers.plausible[one.name].bit_count())
    hard: dict[str, Target] = {}  # Machines that some plan has left out, and other releases may too.
    choosy: dict[str, Target] = {}  # Machines that have called for a wheel, and may under other releases.
    plans: dict[int, _Draft] = {}

    def bounds(place: int) -> Iterator[tuple[int, int]]:
        builds, left_out = releases[place], set()
        for target in askers:
            if _is_left_out(target, builds, examine=False):
                left_out.add(target.name)
                yield unknown_gpus + len(left_out), 0
        tried, learnt_from = set(left_out), 0
        while learnt_from < len(plans):
            learnt_from = len(plans)
            for target in [target for name, target in hard.items() if name not in tried]:
                tried.add(target.name)
                if _is_left_out(target, builds, examine=True):
                    left_out.add(target.name)
                    yield unknown_gpus + len(left_out), 0
            # A plan that leaves out any more is worse, whatever its doubts.
            served = (target for target in askers if target.name not in left_out)
            yield unknown_gpus + len(left_out), _fewest_doubts(choosy.values(), served, builds)
        plan, unserved, choosiest = plans[place] = _plan_release(targets, builds)
        choosy.update((one.name, one) for one in choosiest)
        hard.update((name, one.target) for name, one in unserved.items())
        yield plan.left_out, sum(bool(wheel.doubts) for wheel in plan.wheels)

    queue = [((0, 0), place, bounds(place)) for place in range(len(releases))]
    while (place := queue[0][1]) not in plans:
        heapreplace(queue, (next(queue[0][2]), place, queue[0][2]))
    return plans[place]


def plan_fleet(targets: Sequence[Target], absent: Sequence[Absent], request: Request) -> FleetPlan:
    """With no tag, the newest release of those that serve the most machines with the fewest doubts."""
    request, offers = _for_any_machine(request), Offers(targets)
    if request.tag:
        draft = _plan_release(targets, Builds(offers, request))
    else:
        tags, strict = map(tag_of, latest_versions()), on_merit(request)
        draft = _best_plan(targets, [Builds(offers, replace(strict, tag=tag)) for tag in tags])
        if strict != request:
            draft = _plan_release(targets, Builds(offers, replace(request, tag=draft.plan.tag)))
    missing = (Placement(each.name, Outcome.NO_SNAPSHOT, problems=(each.problem,)) for each in absent)
    return replace(draft.plan, placements=(*draft.explained(), *missing))
