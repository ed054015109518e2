"""The build that would cure a wheel's troubles on this machine, or why there is none."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from packaging.version import Version

from tfrefit.core.settings import Settings
from tfrefit.core.versions import by_nearness, join_capabilities, short
from tfrefit.doctor import shell
from tfrefit.doctor.fit import Examination, examine
from tfrefit.doctor.model import CURED_BY_HAND, Finding, Remedy
from tfrefit.machine.model import Machine, Toolchain
from tfrefit.machine.snapshot import Snapshot
from tfrefit.plan.decide import decide
from tfrefit.plan.installs import pairs_that_build, toolchain_for
from tfrefit.plan.model import Recipe
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import judge
from tfrefit.releases import known_tags, latest_versions
from tfrefit.wheel.model import Needs

_MOST_TOOLCHAINS = 24


def _tags(wanted: Version) -> list[str]:
    """The wanted release, then the last of each series, nearest first."""
    latest = by_nearness(wanted, latest_versions())
    own = f"v{wanted.base_version}"
    return list(dict.fromkeys([own] * (own in known_tags()) + [f"v{version}" for version in latest]))


def _remedy(settings: Settings, recipe: Recipe, seen: Examination, wanted: Needs) -> Remedy:
    os = recipe.os
    flags = ["--tag", recipe.tag, "--cuda", str(settings.cuda), "--cudnn", str(settings.cudnn)]
    flags += ["--compute", join_capabilities(recipe.capabilities), "--python", recipe.python.path]
    script = shell.command(["tf-refit", "configure", *flags, "build", "test"], os)
    is_same = short(recipe.version) == short(wanted.version)
    sentences = [
        f"Rebuild {recipe.version}{'' if is_same else ', the nearest release that can be built here,'} for "
        f"CUDA {short(recipe.cuda.version)} and cuDNN {recipe.cudnn.version} ({recipe.verdict.value}; "
        "it takes hours), and install the wheel that `build` names.",
        shell.path_step(seen, os),
        *(f"Also: {one.advice}" if one.advice else f"Beware: {one.text}" for one in seen.obstacles),
    ]
    script = shell.path_fix(seen, os) + script if not seen.ignores_path else script
    return Remedy("rebuild", " ".join(filter(None, sentences)), *script.variants, str(recipe.version))


def _refusal(toolchain: Toolchain, settings: Settings) -> list[str]:
    problems = judge(toolchain, settings).problems
    if not problems:
        return []
    more = f" `tf-refit configure --tag {settings.tag} --dry-run` lists all {len(problems)} obstacles."
    first = problems[0]
    return [f"Building {settings.tag} here: {first.cause}{more if problems[1:] else ' ' + first.next_step}"]


def rebuild_remedy(
    wanted: Needs, obstacles: list[Finding], snapshot: Snapshot, machine: Machine
) -> tuple[Remedy | None, list[str]]:
    """Each candidate's wheel is put to doctor's own rules: one that cures nothing is not offered."""
    useless = ["A rebuild does not help: its wheel would meet the same trouble."]
    troubles = {obstacle.kind for obstacle in obstacles} - CURED_BY_HAND
    if not troubles:
        return None, useless
    tags = _tags(wanted.version)
    toolchains = list(islice(pairs_that_build(machine), _MOST_TOOLCHAINS))
    refusal = _refusal(toolchain_for(machine, Settings(tag=tags[0])), Settings(tag=tags[0]))
    for tag in tags:
        candidates = []
        for settings, toolchain in toolchains:
            if not judge(toolchain, replace(settings, tag=tag)).problems:
                recipe = decide(toolchain, replace(settings, tag=tag))
                candidates.append((settings, recipe, examine(needs_of(recipe), snapshot, machine)))
        helpful = [one for one in candidates if troubles - {obstacle.kind for obstacle in one[2].obstacles}]
        if helpful:
            best = min(helpful, key=lambda one: len(one[2].obstacles))
            return _remedy(*best, wanted), [] if tag == tags[0] else refusal
    return None, useless if troubles == {"driver-too-old"} else refusal or useless
