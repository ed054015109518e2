"""Plans the fewest wheels that serve a lab."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_

from packaging.version import Version

from tfrefit.core.errors import Problem
from tfrefit.core.settings import Settings
from tfrefit.fleet.builders import Builder, builders_on, common_cpu_flags, recipe_for
from tfrefit.fleet.cover import Cover, bits, smallest_cover
from tfrefit.fleet.fit import Fit, Target, official_opinion
from tfrefit.fleet.model import Absent, FleetPlan, Outcome, Placement, PlannedWheel
from tfrefit.fleet.offers import Offers, Seeker
from tfrefit.machine.choose import choose
from tfrefit.plan.releases import latest_versions, tag_of
from tfrefit.plan.verdict import judge, version_of_tag

_NO_BUILDER = Problem(
    "No other machine can build for it.",
    "Add the snapshot of a builder with its Python, and with CUDA, cuDNN and glibc no newer than its own.",
)


def _for_any_machine(settings: Settings) -> Settings:
    """The other settings name things on this host, or are what the plan decides."""
    return Settings(
        tag=settings.tag,
        cuda_compiler=settings.cuda_compiler,
        xla=settings.xla,
        patches=settings.patches,
        patch_dir=settings.patch_dir,
    )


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


def _cover(seekers: Sequence[Seeker], provided_for: set[str]) -> Cover:
    """Covers the machines' hopes, then checks them. A smallest cover that passes is a smallest true one."""
    while True:
        cover = smallest_cover(seeker.hopes for seeker in seekers if seeker.hopes)
        let_down = [s for s in seekers if s.hopes and s.first_accepted(cover.options) is None]
        if not let_down:
            return cover
        for seeker in let_down:
            # A wheel that works as things stand is worth a build; one with caveats of its own is not.
            if seeker.first_accepted(seeker.hopes) is None and seeker.target.name not in provided_for:
                seeker.takes_caveats = True


def _planned_wheel(label: str, seekers: Sequence[Seeker], offers: Offers, settings: Settings) -> PlannedWheel:
    targets = tuple(seeker.target for seeker in seekers)
    capabilities = tuple(sorted({each for target in targets for each in target.demand.capabilities}))
    builders = [
        builder
        for number in bits(reduce(and_, (seeker.hopes for seeker in seekers)))
        if all(seeker.accepts(number) for seeker in seekers)
        for group in offers.able(number, capabilities)
        for builder in group
    ]
    flags = common_cpu_flags(targets)
    # The best loses none of the CPU flags, and has the newest toolchain.
    builders.sort(key=lambda builder: (builder.offer.cuda, builder.offer.cudnn), reverse=True)
    builders.sort(key=lambda builder: len(flags.difference(builder.toolchain.machine.cpu_flags or ())))
    doubts = judge(builders[0].toolchain, replace(settings, compute=capabilities)).notes.doubts
    return PlannedWheel(label, recipe_for(builders[0], targets, settings), targets, tuple(builders), doubts)


def _why_not_served(seeker: Seeker, settings: Settings) -> tuple[Problem, ...]:
    for opinion in seeker.opinions.values():
        if not opinion.fit:
            remedy = "No build cures that; `tf-refit doctor` on that machine gives the remedies."
            return tuple(Problem(remark, remedy) for remark in opinion.remarks)
    machine = seeker.target.machine
    toolchain = choose(machine, settings)
    problems = judge(toolchain, settings).problems
    only_runs = toolchain.problems and machine.toolkits and machine.cudnns
    return (*problems, _NO_BUILDER) if only_runs or not problems else problems


def _plan_release(targets: Sequence[Target], builders: Sequence[Builder], settings: Settings) -> FleetPlan:
    assert settings.tag
    version, offers = version_of_tag(settings.tag), Offers(builders, settings)
    placed: dict[str, Placement] = {}
    seekers = []
    for target in targets:
        placement, final = _before_any_build(target, version)
        if placement:
            placed[target.name] = placement
        if not final:
            seekers.append(Seeker(target, offers, offers.plausible(target.demand)))
    cover = _cover(seekers, provided_for=set(placed))

    groups: dict[int, list[Seeker]] = {}
    for seeker in seekers:
        name, number = seeker.target.name, seeker.first_accepted(cover.options)
        if number is not None:
            groups.setdefault(number, []).append(seeker)
        elif name not in placed:
            problems = _why_not_served(seeker, settings)
            placed[name] = Placement(name, Outcome.NOT_SERVED, seeker.target, problems=problems)
    wheels: list[PlannedWheel] = []
    for number in sorted(groups, key=lambda number: -len(groups[number])):
        wheels.append(wheel := _planned_wheel(f"w{len(wheels) + 1}", groups[number], offers, settings))
        for seeker in groups[number]:
            name, notes = seeker.target.name, seeker.opinions[number].remarks
            placed[name] = Placement(name, Outcome.WHEEL, seeker.target, wheel.label, notes=notes)
    return FleetPlan(tag_of(version), tuple(wheels), tuple(placed[t.name] for t in targets), cover.proven)


def _shortcomings(plan: FleetPlan) -> tuple[int, int]:
    return plan.left_out, sum(bool(wheel.doubts) for wheel in plan.wheels)


def plan_fleet(targets: Sequence[Target], absent: Sequence[Absent], settings: Settings) -> FleetPlan:
    """With no tag, the newest release of those that serve the most machines with the fewest doubts."""
    settings = _for_any_machine(settings)
    builders = [each for target in targets for each in builders_on(target.name, target.machine, settings)]
    first, *others = [settings.tag] if settings.tag else map(tag_of, latest_versions())
    best = _plan_release(targets, builders, replace(settings, tag=first))
    for tag in others:
        if any(_shortcomings(best)):
            best = min(best, _plan_release(targets, builders, replace(settings, tag=tag)), key=_shortcomings)
    missing = (Placement(each.name, Outcome.NO_SNAPSHOT, problems=(each.problem,)) for each in absent)
    return replace(best, placements=(*best.placements, *missing))
