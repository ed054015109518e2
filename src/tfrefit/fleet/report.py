"""A plan as text, as JSON and as one self-contained HTML page."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfrefit.batch.model import Built
from tfrefit.batch.writing import config_text
from tfrefit.core.checks import Status
from tfrefit.core.console import counted
from tfrefit.core.data import render
from tfrefit.core.process import pasteable
from tfrefit.core.secrets import redact
from tfrefit.core.versions import join_capabilities
from tfrefit.fleet.fit import RULES, first_broken_rule, in_words
from tfrefit.fleet.model import FleetPlan, Outcome, Placement, PlannedWheel
from tfrefit.publish.catalogue import notes_on_pip


def headline(plan: FleetPlan) -> str:
    served = (
        f"{counted(len(plan.wheels), 'wheel')} to build for {counted(plan.count(Outcome.WHEEL), 'machine')}"
    )
    others = {
        "can use a published wheel": plan.count(Outcome.PUBLISHED),
        "can use the official wheel": plan.count(Outcome.OFFICIAL),
        "with no GPU": plan.count(Outcome.NO_GPU),
        "not served": plan.count(Outcome.NOT_SERVED),
        "with no snapshot": plan.count(Outcome.NO_SNAPSHOT),
    }
    parts = [served, *(f"{number} {what}" for what, number in others.items() if number)]
    doubt = "" if plan.proven_fewest else " The search was cut short, so fewer wheels may do."
    return f"TensorFlow {plan.tag}: {'; '.join(parts)}.{doubt}"


def describe(wheel: PlannedWheel) -> str:
    recipe = wheel.recipe
    chosen = {
        "GPU": join_capabilities(recipe.capabilities) or "none",
        "CPU": ",".join(recipe.cpu_flags) or "baseline",
    }
    facts = in_words(wheel.builders[0].offer) | chosen
    return "; ".join(
        [facts.pop("OS"), *(f"{name} {value}" for name, value in facts.items() if value != "none")]
    )


def command_of(wheel: PlannedWheel) -> str:
    return pasteable(wheel.command, windows=wheel.recipe.os == "windows")


def files_needed(wheel: PlannedWheel) -> list[str]:
    """The paths in its command that are this host's, and that no snapshot vouches for."""
    request = wheel.request
    named = [request.source, request.patch_dir, *(each.partition("=")[2] for each in request.replace)]
    return [path for path in named if path and os.path.isabs(path)]


def result_of(built: Built) -> str:
    if built.status is Status.NOT_RUN:
        return f"not built here. {built.detail}"
    if built.status is Status.FAILED:
        return f"failed. {built.detail}"
    tally = (f"{sum(check.status is status for check in built.checks)} {status.value}" for status in Status)
    return f"{'rehearsal ' if built.rehearsal else ''}built and tested; checks: {', '.join(tally)}"


def _wheel_lines(wheel: PlannedWheel, plan: FleetPlan) -> Iterator[str]:
    built = plan.built.get(wheel.label)
    yield f"\n{wheel.label}  {wheel.recipe.local_version} ({wheel.recipe.verdict_in_words})"
    yield f"  for:       {describe(wheel)}"
    yield f"  machines:  {', '.join(_machines_of(wheel, plan))}"
    yield f"  builders:  {', '.join(wheel.builder_names)}"
    yield from (f"  needs:     a copy of this host's {path}, at that path" for path in files_needed(wheel))
    yield from (f"  risk:      {doubt}" for doubt in wheel.doubts)
    yield f"  To build it, run this on {wheel.builder_names[0]}:\n    {command_of(wheel)}"
    if built:
        yield f"  result:    {result_of(built)}"
        if built.path:
            yield f"  wheel:     {built.path}"


def _section(title: str, entries: Sequence[tuple[str, Sequence[str]]]) -> Iterator[str]:
    """Machines of which the same is said share an entry."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, lines in entries:
        alike.setdefault(tuple(lines), []).append(name)
    if alike:
        yield f"\n{title}"
    for lines, names in alike.items():
        yield f"  {', '.join(names)}"
        yield from (f"    {line}" for line in lines)


def _machines_of(wheel: PlannedWheel, plan: FleetPlan) -> list[str]:
    """Names those that it was planned for, and then those that take it with pip's CUDA."""
    takers = (one.name for one in plan.placements if one.wheel == wheel.label)
    return list(dict.fromkeys([*(target.name for target in wheel.targets), *takers]))


def pip_command(placement: Placement) -> str:
    """Returns the command for the host itself, which need not have tf-refit."""
    return pasteable(
        placement.pip, windows=bool(placement.target and placement.target.machine.os == "windows")
    )


def _items(sentences: Sequence[str]) -> list[str]:
    return [f"- {sentence}" for sentence in sentences]


def _said_of(placement: Placement) -> list[str]:
    if placement.pip and placement.target:
        python = placement.target.machine.python
        return [*_items(notes_on_pip(python.version if python else None)), pip_command(placement)]
    if placement.outcome is Outcome.NO_GPU:
        return ["- No existing wheel of this release imports there; `tf-refit doctor` says why."]
    return [line for each in placement.problems for line in (f"- {each.cause}", f"  next: {each.next_step}")]


def as_text(plan: FleetPlan) -> str:
    lines = [headline(plan)]
    for wheel in plan.wheels:
        lines += _wheel_lines(wheel, plan)
    waiting = (p for p in plan.placements if p.outcome is Outcome.WHEEL and p.pip)
    lines += _section("Until their wheel is published", [(p.name, _said_of(p)) for p in waiting])
    titles = {
        Outcome.PUBLISHED: "A published wheel fits",
        Outcome.OFFICIAL: "The official wheel fits",
        Outcome.NO_GPU: "No GPU, so no wheel is planned",
        Outcome.NOT_SERVED: "Not served",
        Outcome.NO_SNAPSHOT: "No snapshot",
    }
    for outcome, title in titles.items():
        lines += _section(title, [(p.name, _said_of(p)) for p in plan.placements if p.outcome is outcome])
    lines += _section("Worth knowing", [(p.name, _items(p.notes)) for p in plan.placements if p.notes])
    return "\n".join(lines)


def _comments(number: int, wheel: PlannedWheel) -> list[str]:
    return [
        f"{wheel.label} is for {', '.join(target.name for target in wheel.targets)}.",
        f"On {wheel.builder_names[0]}, give `tf-refit batch` this file and --only {number}.",
    ]


def as_batch_file(plan: FleetPlan) -> bytes:
    tables = ((_comments(number, wheel), wheel.request) for number, wheel in enumerate(plan.wheels, 1))
    return config_text(tables).encode(errors="replace")


def _wheel_document(wheel: PlannedWheel, plan: FleetPlan) -> dict[str, object]:
    recipe, offer = wheel.recipe, wheel.builders[0].offer
    return {
        "label": wheel.label,
        "variant": recipe.local_version,
        "os": recipe.os,
        "arch": recipe.arch,
        "python": offer.platform.python,
        "cuda": offer.cuda,
        "cudnn": offer.cudnn,
        "glibc": offer.glibc,
        "capabilities": recipe.capabilities,
        "cpu_flags": recipe.cpu_flags,
        "verdict": recipe.verdict,
        "doubts": wheel.doubts,
        "machines": _machines_of(wheel, plan),
        "builders": wheel.builder_names,
        "files_needed": files_needed(wheel),
        "command": wheel.command,
        "build": plan.built.get(wheel.label),
    }


def as_document(plan: FleetPlan) -> dict[str, object]:
    return {
        "format": 1,
        "tag": plan.tag,
        "proven_fewest": plan.proven_fewest,
        "wheels": [_wheel_document(wheel, plan) for wheel in plan.wheels],
        "machines": [
            {
                "name": p.name,
                "outcome": p.outcome,
                "wheel": p.wheel,
                "problems": p.problems,
                "notes": p.notes,
                "pip": p.pip,
            }
            for p in plan.placements
        ],
    }


@dataclass(frozen=True)
class _Cell:
    text: str
    served: bool = False


def _cell(placement: Placement, wheel: PlannedWheel) -> _Cell:
    builds = placement.target and placement.target.host_name in wheel.builder_names
    if placement.outcome is Outcome.WHEEL and placement.wheel == wheel.label:
        return _Cell("builds, gets" if builds else "gets it", served=True)
    if builds:
        return _Cell("builds it")
    rule = placement.target and first_broken_rule(wheel.builders[0].offer, placement.target.demand)
    return _Cell(f"✗ {rule}" if rule else "")


def as_page(plan: FleetPlan) -> bytes:
    rows = [
        (each, in_words(each.target.demand) if each.target else {}, [_cell(each, w) for w in plan.wheels])
        for each in plan.placements
    ]
    wording = {"headline": headline, "describe": describe, "command_of": command_of, "result_of": result_of}
    page = render(
        "fleet.html.j2",
        plan=plan,
        rows=rows,
        rules=RULES,
        files_needed=files_needed,
        pip_command=pip_command,
        **wording,
    )
    return redact(page).encode(errors="replace")  # A file's name need not be Unicode.
