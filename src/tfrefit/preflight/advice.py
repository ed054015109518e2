"""Says why a compile failed, and what to do about it."""

from __future__ import annotations

from pathlib import Path

from tfrefit.build.plan import Plan
from tfrefit.explain.logs import explain_file
from tfrefit.patching.catalogue import known_breaks, select_patches
from tfrefit.patching.model import Combination

_LINES_SHOWN = 3


def describe_failure(plan: Plan, log: Path, output: str) -> str:
    explanation, recipe = explain_file(log), plan.recipe
    lines = explanation.lines[:_LINES_SHOWN] or tuple(output.strip().splitlines()[-_LINES_SHOWN:])
    causes = [explanation.cause if explanation.recognised else "It does not compile with this toolchain."]
    steps = [explanation.fix]

    combination = Combination(
        recipe.version, recipe.os, recipe.cuda.version, recipe.cudnn.version, recipe.compiler
    )
    applied = {patch.name for patch in recipe.patches}
    left_out = [patch.name for patch in select_patches(combination, None) if patch.name not in applied]
    if breaks := known_breaks(combination):
        causes += [problem.cause for problem in breaks]
        steps = [problem.next_step for problem in breaks]
    elif left_out:
        steps.insert(0, f"Configure with the patches that were left out: {', '.join(left_out)}.")
    evidence = [f"| {line}" for line in lines]
    return "\n".join([causes[0], *evidence, *causes[1:], *(f"next: {step}" for step in steps), f"log: {log}"])
