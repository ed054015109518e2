"""A plan's dependencies: what the user supplies, what is here, and getting the rest."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tfrefit.build.bazel import failure
from tfrefit.build.dependencies import fetch_needed
from tfrefit.build.environment import has_packages
from tfrefit.build.overrides import (
    cured_dependencies,
    declared_pins,
    pins_of,
    prepare_dependencies,
    witnessed,
)
from tfrefit.build.plan import Plan
from tfrefit.build.run import open_build
from tfrefit.build.survey import Survey, loaded_only, survey
from tfrefit.build.workspace import prepare_to_build
from tfrefit.core.console import say, warn
from tfrefit.core.errors import RefitError, nearest
from tfrefit.core.settings import Settings
from tfrefit.dependencies.git_mirrors import check_mirror
from tfrefit.dependencies.model import Pin, Supply
from tfrefit.dependencies.obtain import Supplier, dependency_table
from tfrefit.dependencies.store import replacement_at
from tfrefit.source.addresses import shown

State = Literal["here", "replaced", "system", "offered", "missing"]


@dataclass(frozen=True)
class Dependency:
    name: str
    kind: str
    addresses: tuple[str, ...]
    sha256: str | None
    revision: str | None
    state: State
    here: bool
    needed: bool | None  # None where Bazel cannot say yet.


@dataclass(frozen=True)
class Listing:
    tag: str
    dependencies: tuple[Dependency, ...]
    format: int = 1


def supply_of(settings: Settings) -> Supply:
    for folder in settings.distdir:
        if not os.path.isdir(folder):
            raise RefitError(f"--distdir {folder} is not a directory.", "Name a directory of archives.")
    for mirror in settings.git_mirror:
        check_mirror(mirror)
    paths = dict(each.split("=", 1) for each in settings.replace)
    return Supply(
        tuple(map(os.path.abspath, settings.distdir)),
        tuple(mirror if "{" in mirror else os.path.abspath(mirror) for mirror in settings.git_mirror),
        {name: replacement_at(name, Path(path)) for name, path in sorted(paths.items())},
    )


def with_download_mirrors(plan: Plan, settings: Settings) -> Plan:
    """The plan, with more places to take dependencies from."""
    more, supply = supply_of(replace(settings, replace=())), plan.supply
    distdirs = tuple(dict.fromkeys(supply.distdirs + more.distdirs))
    mirrors = tuple(dict.fromkeys(supply.git_mirrors + more.git_mirrors))
    return replace(plan, supply=replace(supply, distdirs=distdirs, git_mirrors=mirrors))


def check_replacements(plan: Plan) -> None:
    """Announces them, and prepares them now, so that one which does not fit fails at `configure`."""
    replacements = plan.supply.replacements
    if not replacements and not cured_dependencies(plan):
        return
    pins = [*declared_pins(plan), *witnessed(plan)]
    pinned = {pin.name for pin in pins}
    for name in sorted((replacements.keys() | cured_dependencies(plan)) - pinned):
        if re.fullmatch(dependency_table().declared_elsewhere, name):
            continue
        guess = nearest(name, pinned)
        if guess and name in replacements and plan.store.shows_every_pin(pins):
            raise RefitError(
                f"TensorFlow pins no {name}.", f"Did you mean {guess}? `tf-refit deps` lists them."
            )
        warn(
            f"TensorFlow itself pins no {name}. {f'Did you mean {guess}?' if guess else 'A dependency may.'}"
        )
    for name in replacements:
        if name in plan.recipe.system_libs:
            raise RefitError(f"Both --replace and --system-libs name {name}.", "Leave it out of one of them.")
    if replacements:
        say(f"  Your own copies replace these dependencies: {', '.join(replacements)}.")
    prepare_dependencies(plan)


def _state(plan: Plan, supplier: Supplier, pin: Pin) -> State:
    if pin.name in plan.supply.replacements:
        return "replaced"
    if pin.name in plan.recipe.system_libs:
        return "system"
    return "here" if plan.store.content(pin) else "offered" if supplier.offers(pin) else "missing"


def _rows(plan: Plan, pins: Sequence[Pin], found: Survey) -> tuple[Dependency, ...]:
    supplier, rows = Supplier(plan.store, plan.supply, online=False), []
    for pin in pins:
        state = _state(plan, supplier, pin)
        needed = pin.name in found.needed or (False if found.is_complete else None)
        addresses = tuple(map(shown, pin.addresses))
        here = state not in ("offered", "missing")
        rows.append(Dependency(pin.name, pin.kind, addresses, pin.sha256, pin.revision, state, here, needed))
        for namesake in () if here else supplier.wrong_namesakes(pin):
            warn(namesake)
    return tuple(rows)


def list_dependencies(plan: Plan, *, fetch: bool = False) -> Listing:
    if fetch and plan.rehearsal:
        raise RefitError(
            "A rehearsal needs none of TensorFlow's dependencies.", "Configure without --rehearse."
        )
    with open_build(plan) as build:
        build.monitor.begin("looking for dependencies")
        # Bazel looks into the build's Python, whose packages would have to be downloaded.
        can_ask = fetch or (has_packages(plan.recipe) and not plan.rehearsal)
        if can_ask:
            prepare_to_build(plan)
        if not fetch:
            pins = pins_of(plan)
            found = survey(build, pins, online=False) if can_ask else loaded_only(pins)
        elif (found := fetch_needed(build)).failed_log:
            raise failure("Bazel stopped before it had named all that the build needs", found.failed_log)
        return Listing(plan.recipe.tag, _rows(plan, pins_of(plan), found))


def listing_text(listing: Listing) -> str:
    lines = []
    for each in listing.dependencies:
        need = {True: ", needed", False: ", not needed", None: ""}[each.needed]
        lines.append(f"{each.name}: {each.state}{need}")
        pinned = f"sha256 {each.sha256}" if each.sha256 else each.revision
        lines += [f"  {line}" for line in (pinned, *each.addresses) if line]
    absent = [each for each in listing.dependencies if not each.here]
    needed, unknown = (sum(each.needed is answer for each in absent) for answer in (True, None))
    summary = (
        f"{len(listing.dependencies)} pinned and {len(absent)} not here, of which this build needs {needed}"
    )
    summary += f" and perhaps some of {unknown} more." if unknown else "."
    if needed or unknown:
        summary += " `tf-refit deps --fetch` gets those."
    return "\n".join([*lines, summary])
