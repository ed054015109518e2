"""A plan as one self-contained HTML page."""

from __future__ import annotations

from dataclasses import dataclass

from tfrefit.core.data import render
from tfrefit.core.secrets import redact
from tfrefit.fleet import report
from tfrefit.fleet.fit import RULES, first_broken_rule, in_words
from tfrefit.fleet.model import FleetPlan, Outcome, Placement, PlannedWheel


@dataclass(frozen=True)
class _Cell:
    text: str
    served: bool = False


def _cell(placement: Placement, wheel: PlannedWheel) -> _Cell:
    builds = placement.name in wheel.builder_names
    if placement.outcome is Outcome.WHEEL and placement.wheel == wheel.label:
        return _Cell("gets it, builds it" if builds else "gets it", served=True)
    if builds:
        return _Cell("builds it")
    rule = placement.target and first_broken_rule(wheel.builders[0].offer, placement.target.demand)
    return _Cell(f"✗ {rule}" if rule else "")


def as_page(plan: FleetPlan) -> bytes:
    rows = [
        (each, in_words(each.target.demand) if each.target else {}, [_cell(each, w) for w in plan.wheels])
        for each in plan.placements
    ]
    page = render("fleet.html.j2", plan=plan, rows=rows, rules=RULES, report=report)
    return redact(page).encode(errors="replace")  # A file's name need not be Unicode.
