"""Builds and tests the planned wheels that this host can make."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tfrefit.core.checks import Status, failures
from tfrefit.core.console import say
from tfrefit.core.errors import RefitError
from tfrefit.core.request import Request
from tfrefit.core.settings import Settings
from tfrefit.fleet.builders import Builder, assessment_of, builders_on, capabilities_of, recipe_for
from tfrefit.fleet.fit import Platform, mismatch, opinion_on
from tfrefit.fleet.model import Built, FleetPlan, PlannedWheel, counted
from tfrefit.machine.model import Machine
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import snapshot_for
from tfrefit.pipeline.build import build
from tfrefit.pipeline.configure import configure
from tfrefit.pipeline.test import test
from tfrefit.plan.choice import judge, pinned
from tfrefit.plan.model import Recipe
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import Assessment
from tfrefit.verify.record import load_record


class _CannotBuildHere(Exception):
    pass


def _this_host(wheel: PlannedWheel, settings: Settings) -> Machine:
    """With the wheel's Python, if that is on PATH and the usual one is another."""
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
    obstacles = []
    for builder in builders_on(host.name, host):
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


def _build_and_test(settings: Settings) -> Built:
    plan = configure(settings)
    path = build(plan, settings.jobs)
    record = load_record(path)
    if not (record and record.passed):
        record = test(path)
    detail = (
        "" if record.passed else f"Its test failed: {', '.join(c.name for c in failures(record.checks))}."
    )
    return Built(
        Status.PASSED if record.passed else Status.FAILED, detail, str(path), plan.rehearsal, record.checks
    )


def build_wheels(plan: FleetPlan, settings: Settings) -> Iterator[tuple[str, Built]]:
    """One failure does not stop the rest, and what was built or tested before is not done again."""
    settings = replace(settings, tag=plan.tag, snapshot=None)
    for wheel in plan.wheels:
        try:
            chosen = settings_for(wheel, _this_host(wheel, settings), settings)
            say(f"Building {wheel.label} for {counted(len(wheel.targets), 'machine')}")
            built = _build_and_test(chosen)
        except _CannotBuildHere as obstacle:
            built = Built(Status.NOT_RUN, str(obstacle))
        except (RefitError, OSError) as error:
            built = Built(Status.FAILED, str(error))
            say(f"{wheel.label} failed: {error}")
        yield wheel.label, built
