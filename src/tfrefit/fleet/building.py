"""Builds and tests the planned wheels that this host can make."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from tfrefit.batch.model import Built, Wanted
from tfrefit.batch.running import Batch
from tfrefit.core.checks import Status
from tfrefit.core.errors import RefitError
from tfrefit.core.request import Request
from tfrefit.core.settings import Entry, Settings
from tfrefit.doctor.choice import opinion_on
from tfrefit.fleet.builders import Builder, assessment_of, build_on, builders_on, capabilities_of, recipe_for
from tfrefit.fleet.fit import Platform, mismatch
from tfrefit.fleet.model import FleetPlan, PlannedWheel
from tfrefit.machine.model import Machine
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import snapshot_for
from tfrefit.machine.tools import can_fetch
from tfrefit.pipeline.state import remember_batch
from tfrefit.plan.choice import judge, pinned
from tfrefit.plan.model import Recipe
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import Assessment


class _CannotBuildHere(Exception):
    pass


def _this_host(wheel: PlannedWheel, settings: Settings) -> Machine:
    """Describes this host, with the wheel's Python if that is on PATH and the usual one is another."""
    machine, wanted = resolve(snapshot_for(settings)), wheel.builders[0].offer.platform.python
    if wanted and Platform.of(machine).python != wanted:
        with suppress(RefitError):
            return resolve(snapshot_for(replace(settings, python=f"python{wanted}")))
    return machine


def _recipe_with(builder: Builder, found: Assessment, wheel: PlannedWheel, request: Request) -> Recipe:
    for target in wheel.targets:
        if obstacle := mismatch(builder.offer, target, "This host has"):
            raise _CannotBuildHere(obstacle)
    if found.problems:
        raise _CannotBuildHere(" ".join(problem.cause for problem in found.problems))
    recipe = recipe_for(found, wheel.targets, request)
    for target in wheel.targets:
        opinion = opinion_on(needs_of(recipe), target)
        if opinion.fit < opinion_on(needs_of(wheel.recipe), target).fit:
            raise _CannotBuildHere(f"This host's wheel would not serve {target.name}: {opinion.remarks[0]}")
    return recipe


def settings_for(wheel: PlannedWheel, host: Machine, settings: Settings) -> Settings:
    """What makes this host build a wheel that serves all the planned wheel's machines."""
    request = replace(settings.request, compute=capabilities_of(wheel.targets), cpu_flags=())
    offer = wheel.builders[0].offer
    if can_fetch(host, request) and (host.os, host.arch) == offer.platform[:2]:
        planned, asked = build_on(host, offer, wheel.targets, request)
        if not planned.problems:
            return replace(settings, **vars(asked))
    obstacles = []
    for builder in builders_on(host.name, host, replace(request, fetch_tools=False)):
        if not (found := assessment_of(builder, request)):
            continue
        try:
            recipe = _recipe_with(builder, found, wheel, request)
        except _CannotBuildHere as obstacle:
            obstacles.append(str(obstacle))
            continue
        return replace(settings, **vars(pinned(request, recipe, host)))
    obstacles = obstacles or [problem.cause for problem in judge(host, request).toolchain.problems]
    raise _CannotBuildHere(" ".join(dict.fromkeys(obstacles)))


def build_wheels(plan: FleetPlan, settings: Settings, on_result: Callable[[str, Built], None]) -> None:
    settings, wanted = replace(settings, tag=plan.tag, snapshot=None), []
    for number, wheel in enumerate(plan.wheels, 1):
        try:
            own = settings_for(wheel, _this_host(wheel, settings), settings)
            entry = Entry(os.getcwd(), number, own.request, is_listed=False)
            wanted.append(Wanted(wheel.label, replace(own, entry=entry)))
        except _CannotBuildHere as obstacle:
            on_result(wheel.label, Built(Status.NOT_RUN, str(obstacle)))
        except (RefitError, OSError) as error:
            on_result(wheel.label, Built(Status.FAILED, str(error)))
    remember_batch([each.settings for each in wanted])
    batch = Batch(wanted, on_result)
    batch.configure()
    batch.build_and_test()
