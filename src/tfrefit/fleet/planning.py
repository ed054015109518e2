"""Plans the fewest wheels that serve a lab."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from operator import and_
from typing import NamedTuple

from packaging.version import Version

from tfrefit.core.errors import Problem
from tfrefit.core.request import NO_CUDA, Request
from tfrefit.core.versions import within
from tfrefit.doctor.choice import (
    FROM_PIP,
    Match,
    choose_wheel,
    needs_with_cuda_from_pip,
    opinion_with_cuda_from_pip,
    system_library_notes,
)
from tfrefit.doctor.fit import Fit
from tfrefit.doctor.model import rules
from tfrefit.fleet.builders import (
    Builder,
    assessment_of,
    build_on,
    capabilities_of,
    common_cpu_flags,
    recipe_for,
    strength,
)
from tfrefit.fleet.cover import Cover, bits, smallest_cover
from tfrefit.fleet.fit import Offer, Target
from tfrefit.fleet.matching import pip_arguments
from tfrefit.fleet.model import Absent, FleetPlan, Outcome, Placement, PlannedWheel
from tfrefit.fleet.offers import Builds, Offers, Shortlist
from tfrefit.machine.model import Machine
from tfrefit.machine.tools import can_fetch
from tfrefit.plan.choice import judge, pinned, release_rank, without_overrides
from tfrefit.plan.decide import recipe_of
from tfrefit.plan.eras import profile_from_tables
from tfrefit.plan.hardware import choose_cpu_flags
from tfrefit.releases import latest_versions, tag_of, version_of_tag
from tfrefit.wheel.model import sass_for
from tfrefit.wheel.published import Entry

_ANOTHER_TOOLCHAIN_CURES = frozenset({"wrong-cuda", "wrong-cudnn", "cudnn-version", "cudnn-lacks-gpu"})
_MOST_BUILDERS_TRIED = 3
_NO_BUILDER = Problem(
    "No other machine can build for it.",
    "Add the snapshot of a builder with its Python, and with CUDA, cuDNN and glibc no newer than its own.",
)


def _for_any_machine(request: Request) -> Request:
    """Clears the settings that name this host's toolchain or disks, and those that the plan decides."""
    request = replace(request, cuda=None, cudnn=None, nccl=None, tensorrt=None, python=None, compiler=None)
    return replace(request, output_root=None, compute=(), cpu_flags=None, rehearse=False)


def _with_existing(match: Match, outcome: Outcome, target: Target, entries: Sequence[Entry]) -> Placement:
    pip = ("pip", *pip_arguments(match, target, entries))
    return Placement(target.name, outcome, target, match.requirement, notes=match.notes, pip=pip)


def _before_any_build(
    target: Target, version: Version, entries: Sequence[Entry]
) -> tuple[Placement | None, bool]:
    """Places the machine as if nothing more were built, and says whether no build could improve on that."""
    machine = target.machine
    if unknown := [gpu.name for gpu in machine.gpus if not gpu.capability]:
        problem = Problem(
            f"The compute capability of {unknown[0]} is not known.",
            'Add it to the snapshot, like "compute_capability": "8.6".',
        )
        return Placement(target.name, Outcome.NOT_SERVED, target, problems=(problem,)), True
    match = choose_wheel(target, [entry.manifest for entry in entries], version, only=True)
    if not machine.gpus:
        if match is None:
            return Placement(target.name, Outcome.NO_GPU, target), True
        return replace(_with_existing(match, Outcome.NO_GPU, target, entries), notes=()), True
    if match is None:
        return None, False
    outcome = Outcome.PUBLISHED if match.manifest else Outcome.OFFICIAL
    # A wheel that the lab has published is not built again for a caveat, which its twin may well share.
    is_final = match.opinion.fit is Fit.AS_IT_IS or (match.manifest is not None and not match.cuda_from_pip)
    return _with_existing(match, outcome, target, entries), is_final and not match.is_stopgap


def _cover(shortlists: Sequence[Shortlist], has_official_wheel: set[str]) -> Cover:
    """Covers the shortlists, then examines the wheels. A smallest cover that passes is a true smallest."""
    while True:
        waiting = [one for one in shortlists if one.offers]
        cover = smallest_cover(one.offers for one in waiting)
        unserved = [one for one in waiting if one.first_accepted(cover.options) is None]
        if not unserved:
            return cover
        for one in unserved:
            # A wheel that works as things stand is worth a build; one with caveats of its own is not.
            if one.first_accepted() is None and one.target.name not in has_official_wheel:
                one.takes_caveats = True


def _on_strongest(
    label: str, offer: Offer, targets: Sequence[Target], able: Sequence[Builder], builds: Builds
) -> PlannedWheel | None:
    """Plans the wheel on the strongest machine that can fetch its tools, else on one that has them."""
    flags_lost = cache(common_cpu_flags(targets).difference)

    def rank(candidate: tuple[str, Machine]) -> tuple[object, ...]:
        return len(flags_lost(candidate[1].cpu_flags or ())), *strength(candidate[1])

    alike = (
        (each.host_name, each.machine)
        for each in builds.offers.targets
        if each.demand.platform[:2] == offer.platform[:2]
    )
    own = sorted(((builder.name, builder.toolchain.machine) for builder in able), key=rank)
    for name, machine in [min(alike, key=rank), *own[:_MOST_BUILDERS_TRIED]]:
        found, request = build_on(machine, offer, targets, builds.request)
        if not found.problems:
            recipe = recipe_of(found, request)
            builder = Builder(name, found.toolchain, offer._replace(glibc=recipe.glibc))
            return PlannedWheel(label, recipe, tuple(targets), (builder,), found.notes.doubts, request)
    return None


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
    if can_fetch(targets[0].machine, request):
        for offer in dict.fromkeys(builder.offer for builder in builders):
            able = [builder for builder in builders if builder.offer == offer]
            if wheel := _on_strongest(label, offer, targets, able, builds):
                return wheel
    builders.sort(key=lambda builder: len(flags.difference(builder.toolchain.machine.cpu_flags or ())))
    found = assessment_of(builders[0], request)
    assert found
    recipe = recipe_for(found, targets, request)
    request = pinned(request, recipe, found.toolchain.machine)
    return PlannedWheel(label, recipe, targets, tuple(builders), found.notes.doubts, request)


def _offer_with_nothing_installed(target: Target, builds: Builds) -> Offer | None:
    """Returns the wheel that takes its CUDA from pip or, on a machine with no GPU, uses none."""
    machine, request = replace(target.machine, toolkits=(), cudnns=()), builds.request
    if not machine.gpus:
        request = replace(request, cuda=NO_CUDA)
    elif not within(builds.release, rules().has_cuda_extra):
        return None
    platform, pythons = target.demand.platform, profile_from_tables(builds.release, machine.os).pythons
    if (
        not can_fetch(machine, request)
        or platform.python not in pythons
        or (found := judge(machine, request)).problems
    ):
        return None
    needs = needs_with_cuda_from_pip(recipe_of(found, request))
    if needs.cuda and not opinion_with_cuda_from_pip(needs, target).fit:
        return None
    return Offer(platform, needs.cuda, needs.cudnn, None)


def _cost_of_sharing(target: Target, wheel: PlannedWheel) -> tuple[str, ...]:
    own, _ = choose_cpu_flags(target.machine, Request())
    if not (lost := [flag for flag in own if flag not in wheel.recipe.cpu_flags]):
        return ()
    cause = "another of its machines" if set(lost) - common_cpu_flags(wheel.targets) else "its builder"
    return (
        f"{wheel.label} does without {', '.join(lost)}, which {cause} lacks, so work on this CPU is slower.",
    )


def _why_not_served(shortlist: Shortlist) -> tuple[Problem, ...]:
    for opinion in shortlist.opinions.values():
        if not opinion.fit and _ANOTHER_TOOLCHAIN_CURES.isdisjoint(opinion.misfits):
            remedy = "No build would help; `tf-refit doctor` on that machine gives the remedies."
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

    def explained(self) -> Iterator[Placement]:
        for each in self.plan.placements:
            shortlist = self.unserved.get(each.name)
            yield replace(each, problems=_why_not_served(shortlist)) if shortlist else each


def _with_cuda_from_pip(target: Target, wheels: Sequence[PlannedWheel], *, by_ptx: bool) -> Placement | None:
    """Places a machine that has no CUDA for any wheel, if pip can bring that of one planned for others."""
    for wheel in sorted(wheels, key=lambda wheel: (len(wheel.doubts), -len(wheel.recipe.cpu_flags))):
        needs = wheel.needs_with_cuda_from_pip
        has_extra = needs.os == "linux" and within(needs.version, rules().has_cuda_extra)
        has_code = by_ptx or all(sass_for(needs, gpu) for gpu in target.machine.capabilities)
        if has_extra and has_code and opinion_with_cuda_from_pip(needs, target).fit:
            return _placed_on(wheel, target, (FROM_PIP,))
    return None


def _placed_on(wheel: PlannedWheel, target: Target, notes: Sequence[str]) -> Placement:
    notes = (*system_library_notes(wheel.recipe.system_libs), *notes, *_cost_of_sharing(target, wheel))
    return Placement(target.name, Outcome.WHEEL, target, wheel.label, notes=notes)


def _has_no_wheel(placement: Placement, unserved: Container[str]) -> bool:
    if placement.outcome is Outcome.NO_GPU:
        return not placement.pip
    return placement.outcome is Outcome.NOT_SERVED and placement.name in unserved


def _serve_the_rest(
    placed: dict[str, Placement], unserved: Container[str], wheels: list[PlannedWheel], builds: Builds
) -> None:
    """Adds to `placed` and `wheels`: a planned wheel with pip's CUDA, else a new one, else one by its PTX."""

    def left() -> list[Target]:
        return [one.target for one in placed.values() if one.target and _has_no_wheel(one, unserved)]

    def share(*, by_ptx: bool) -> None:
        for target in left():
            placed[target.name] = _with_cuda_from_pip(target, wheels, by_ptx=by_ptx) or placed[target.name]

    share(by_ptx=False)
    wanting: dict[Offer, list[Target]] = {}
    for target in left():
        if offer := _offer_with_nothing_installed(target, builds):
            wanting.setdefault(offer, []).append(target)
    for offer, group in wanting.items():
        if wheel := _on_strongest(f"w{len(wheels) + 1}", offer, group, (), builds):
            wheels.append(wheel)
            placed |= {each.name: _placed_on(wheel, each, [FROM_PIP] if offer.cuda else []) for each in group}
    share(by_ptx=True)


def _plan_release(targets: Sequence[Target], builds: Builds, entries: Sequence[Entry]) -> _Draft:
    placed: dict[str, Placement] = {}
    unserved: dict[str, Shortlist] = {}
    shortlists = []
    for target in targets:
        placement, final = _before_any_build(target, builds.release, entries)
        if placement:
            placed[target.name] = placement
        if not final:
            shortlists.append(Shortlist(target, builds))
    cover = _cover(shortlists, has_official_wheel=set(placed))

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
            pip = placed[name].pip if name in placed else ()
            placed[name] = replace(_placed_on(wheel, one.target, one.opinions[number].remarks), pip=pip)
    _serve_the_rest(placed, unserved, wheels, builds)
    unserved = {name: one for name, one in unserved.items() if placed[name].outcome is Outcome.NOT_SERVED}
    placements = tuple(placed[target.name] for target in targets)
    plan = FleetPlan(tag_of(builds.release), tuple(wheels), placements, cover.proven)
    return _Draft(plan, unserved)


def _rank_on_builder(wheel: PlannedWheel, request: Request) -> tuple[int, int, int]:
    machine = wheel.builders[0].toolchain.machine
    if machine.tools or not wheel.recipe.cuda:  # What is installed there has had no say.
        return 0, 0, len(wheel.doubts)
    return release_rank(judge(machine, replace(request, compute=wheel.request.compute)))


def _rank(plan: FleetPlan, offers: Offers, request: Request) -> tuple[int, ...]:
    """Adds up the ranks that `configure` gives the release on each wheel's builder.

    A plan with no wheel has the best rank that any of the lab's builders gives it.
    """
    request = replace(request, tag=plan.tag)
    if not plan.wheels:
        machines = (group[0].toolchain.machine for groups in offers.builders for group in groups)
        return min((release_rank(judge(machine, request)) for machine in machines), default=())
    ranks = (_rank_on_builder(wheel, request) for wheel in plan.wheels)
    return tuple(map(sum, zip(*ranks, strict=True)))


def _best_tag(targets: Sequence[Target], offers: Offers, request: Request, entries: Sequence[Entry]) -> str:
    """Picks the newest release with the best rank among those that serve the most machines.

    A lab that has published a release keeps to those that it has.
    """
    published = sorted({version_of_tag(entry.manifest.tag) for entry in entries}, reverse=True)
    serving_most: list[FleetPlan] = []
    for tag in map(tag_of, published or latest_versions()):
        builds = Builds(offers, replace(request, tag=tag))
        plans = [*serving_most, _plan_release(targets, builds, entries).plan]
        fewest = min(plan.left_out for plan in plans)
        serving_most = [plan for plan in plans if plan.left_out == fewest]
    return min(serving_most, key=lambda plan: _rank(plan, offers, request)).tag


def plan_fleet(
    targets: Sequence[Target], absent: Sequence[Absent], request: Request, entries: Sequence[Entry] = ()
) -> FleetPlan:
    """Plans the release that the request names, or else the best for this lab. `entries` are published."""
    request, offers = _for_any_machine(request), Offers(targets, request)
    tag = request.tag or _best_tag(targets, offers, without_overrides(request), entries)
    draft = _plan_release(targets, Builds(offers, replace(request, tag=tag)), entries)
    missing = (Placement(each.name, Outcome.NO_SNAPSHOT, problems=(each.problem,)) for each in absent)
    return replace(draft.plan, placements=(*draft.explained(), *missing))
