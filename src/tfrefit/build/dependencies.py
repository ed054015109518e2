"""Gets all that a build needs, and reports together all that cannot be had."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import TypeVar

from tfrefit.build.bazel import BazelFailed, DownloadFailed
from tfrefit.build.overrides import cured_dependencies, dependency_changes, needed_to_prepare, pins_of
from tfrefit.build.plan import Plan
from tfrefit.build.run import Build
from tfrefit.build.survey import Survey, loaded_only, missing, remembered_survey, survey
from tfrefit.core.console import say, warn
from tfrefit.core.errors import Problem, Unfinished
from tfrefit.dependencies.model import Pin
from tfrefit.dependencies.obtain import Supplier
from tfrefit.explain.logs import explain_each

T = TypeVar("T")
_AT_ONCE = 8


def _obtain_all(supplier: Supplier, pins: Sequence[Pin]) -> dict[str, Problem]:
    failures = {}
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        running = {pool.submit(supplier.obtain, pin): pin for pin in pins}
        for number, finished in enumerate(as_completed(running), 1):
            pin, outcome = running[finished], finished.result()
            if isinstance(outcome, Problem):
                failures[pin.name] = outcome
                reason = outcome.cause.splitlines()[-1].strip()
                say(f"  [{number}/{len(pins)}] {pin.name}: not found. {reason}")
                continue
            say(f"  [{number}/{len(pins)}] {pin.name}: {outcome}")
            for namesake in supplier.wrong_namesakes(pin):
                warn(namesake)
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def _fetch_from_local_mirrors(plan: Plan) -> None:
    """Until Bazel has said what it needs, taking all that distdirs and clones hold costs less than asking."""
    clones = tuple(mirror for mirror in plan.supply.git_mirrors if "{" not in mirror)
    supplier = Supplier(plan.store, replace(plan.supply, git_mirrors=clones), online=False)
    known, tried = remembered_survey(plan), set[str]()
    # Each round shows what the last one's archives pin.
    while pins := [pin for pin in missing(plan, pins_of(plan)) if pin.name not in tried]:
        tried.update(pin.name for pin in pins)
        wanted = (pin for pin in pins if known is None or pin.name in known.needed)
        _obtain_all(supplier, list(filter(supplier.may_have, wanted)))


def _all_that_is_missing(plan: Plan, pins: Sequence[Pin], failures: dict[str, Problem]) -> Unfinished:
    count = f"{len(failures)} dependencies" if len(failures) > 1 else "One dependency"
    others = {pin.name for pin in missing(plan, pins)} - failures.keys()
    later = (
        f"Until then Bazel cannot say which of the {len(others)} other missing ones it needs."
        if others and not plan.store.shows_every_pin(pins)
        else "What they need in their turn will show later."
    )
    return Unfinished(f"{count} cannot be had. {later}", [failures[name] for name in sorted(failures)])


def fetch_needed(build: Build) -> Survey:
    """Gets what Bazel says that it needs, and returns its last answer. The workspace must be ready."""
    plan = build.plan
    store, online = plan.store, not plan.offline
    for pin in pins_of(plan):
        store.discard_if_damaged(pin)
    if (plan.supply.distdirs or plan.supply.git_mirrors) and not remembered_survey(plan):
        _fetch_from_local_mirrors(plan)
    supplier = Supplier(store, plan.supply, online=online)
    failures: dict[str, Problem] = {}

    def wanted(found: Survey) -> list[Pin]:
        # An archive with no pinned hash has no place in the cache, and is for Bazel to download, uncured.
        pins = pins_of(plan)
        names = {pin.name for pin in pins if pin.name in found.needed and store.slot(pin)}
        names |= needed_to_prepare(plan, pins)
        return [pin for pin in missing(plan, pins) if pin.name in names - failures.keys()]

    while True:
        pins = pins_of(plan)
        if not (now := wanted(found := loaded_only(pins))):
            now = wanted(found := survey(build, pins, online=online))
        failed = _obtain_all(supplier, now)
        failures |= failed
        if all(pin.name in failed for pin in now):
            break
    if failures:
        raise _all_that_is_missing(plan, pins_of(plan), failures)
    return found


def _fetch_ahead_of_bazel(build: Build) -> None:
    """Bazel does its own downloads, except where the user has named a source or a cure must come first."""
    plan = build.plan
    if any("{" in mirror for mirror in plan.supply.git_mirrors):
        fetch_needed(build)  # A server cannot be asked cheaply what it holds.
        return
    if plan.supply.distdirs or plan.supply.git_mirrors:
        _fetch_from_local_mirrors(plan)
    if changed := dependency_changes(plan).keys() | plan.supply.replacements.keys():
        pins = pins_of(plan)
        first = needed_to_prepare(plan, pins)
        lacking = [pin for pin in missing(plan, pins) if pin.name in first | changed]
        supplier = Supplier(plan.store, plan.supply, online=not plan.offline)
        # A speed-up does without a dependency that only Bazel can get.
        failed = _obtain_all(supplier, lacking).keys() & first
        # One that is not in sight may be pinned by a dependency that is not here yet.
        unseen = (cured_dependencies(plan) | plan.supply.replacements.keys()) - {pin.name for pin in pins}
        if failed or unseen:
            fetch_needed(build)


def _lacked_a_dependency(plan: Plan, failed: BazelFailed) -> bool:
    """A fetch fails in more ways than we have words for, so the repository that Bazel names counts too."""
    if isinstance(failed, DownloadFailed):
        return True
    named = {target for cause in explain_each(failed.log) for target in cause.targets}
    return any(f"@{pin.name}" in named for pin in missing(plan, pins_of(plan)))


def run_with_downloads(build: Build, step: Callable[[Build], T]) -> T:
    """Runs a step of Bazel's. Bazel stops at the first download that fails, so we then get the rest."""
    plan = build.plan
    if plan.rehearsal:
        return step(build)
    _fetch_ahead_of_bazel(build)
    try:
        return step(build)
    except BazelFailed as failed:
        if not _lacked_a_dependency(plan, failed):
            raise
        before = plan.store.listing()
        fetch_needed(build)
        if plan.store.listing() == before:
            raise
    return step(build)
