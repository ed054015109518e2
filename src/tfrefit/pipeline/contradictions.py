"""Holds the settings of the moment against a plan that was made earlier."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tfrefit.build.plan import Plan
from tfrefit.core.console import warn
from tfrefit.core.documents import fingerprint, to_json
from tfrefit.core.errors import Problem, RefitError, Refusal
from tfrefit.core.secrets import redact
from tfrefit.core.settings import PATHS_OR_NAMES, REPEATABLE, Settings, Stated, anchored, stated_settings
from tfrefit.core.versions import short
from tfrefit.machine.choose import matching, wants_installed
from tfrefit.machine.model import Machine
from tfrefit.machine.pythons import find_python
from tfrefit.patching.catalogue import digest_of_cures
from tfrefit.plan.compilers import is_named
from tfrefit.releases import version_of_tag

# Each task takes these as it finds them, or they mattered only to downloads that are done.
_FREE = ("jobs", "distdir", "git_mirror", "source_mirror", "bazel_mirror")
_AGAIN = "Run `tf-refit configure` again"


@dataclass(frozen=True)
class Configured:
    """Where a plan was made, and what `configure` was told."""

    directory: str
    config: str | None
    marks: tuple[str, ...]  # Of each setting that it took or overruled. The values may hold secrets.
    patch_dir: str | None = None
    patch_digest: str | None = None
    from_file: tuple[tuple[str, str], ...] = ()  # What it took from the config file, as `_items` gives it.


def _mark(name: str, value: object, *, is_variable: bool | None = None) -> str:
    # The config file gives a relative path as it is in its own directory, and whole from anywhere else.
    if name in PATHS_OR_NAMES and isinstance(value, str) and os.path.exists(value):
        value = os.path.abspath(value)
    return fingerprint(name, redact(to_json(anchored(name, value))), is_variable)


def _items(stated: Stated) -> Iterator[tuple[object, tuple[str, str]]]:
    """What can be taken out one by one, each with a name and a mark: a setting, or one of its values."""
    if stated.name in REPEATABLE:
        yield from ((item, (stated.name, _mark(stated.name, (item,)))) for item in stated.value)
    else:
        yield stated.value, (stated.name, "")


def _taken_from_file(stated: Sequence[Stated], settings: Settings) -> Iterator[tuple[str, str]]:
    for each in stated:
        used = getattr(settings, each.name)
        if not each.is_variable and each.name not in _FREE and used != getattr(Settings(), each.name):
            taken = used if each.name in REPEATABLE else [used]
            yield from (key for item, key in _items(each) if item in taken)


def record_of(settings: Settings) -> Configured:
    stated = [each for each in stated_settings({}, settings.config) if each.value is not None]
    marks = {_mark(each.name, each.value, is_variable=each.is_variable) for each in stated}
    marks |= {_mark(name, value) for name, value in vars(settings).items() if value}
    config = os.path.abspath(settings.config) if settings.config else None
    patch_dir = settings.request.patch_dir if settings.patches else None
    digest = digest_of_cures(patch_dir) if patch_dir else None
    from_file = tuple(_taken_from_file(stated, settings))
    return Configured(os.getcwd(), config, tuple(sorted(marks)), patch_dir, digest, from_file)


def _same_place(path: str, planned: object) -> bool:
    return planned is not None and os.path.realpath(path) == os.path.realpath(str(planned))


def _has_install(plan: Plan, name: str, wanted: str) -> bool:
    install = getattr(plan.recipe, name)
    if name in ("nccl", "tensorrt") and not (install and wants_installed(wanted)):
        return not install and not wants_installed(wanted)
    return _same_place(wanted, install.root) or bool(matching(Machine("", plan.recipe.os), [install], wanted))


def _has_python(plan: Plan, wanted: str) -> bool:
    planned = plan.recipe.python
    if wanted in (planned.path, short(planned.version)):
        return True
    with suppress(RefitError):
        found = find_python(wanted)
        return found is not None and found.path == planned.path
    return False


def _has_replacements(plan: Plan, wanted: tuple[str, ...]) -> bool:
    paths = {name: each.path for name, each in plan.supply.replacements.items()}
    pairs = (each.split("=", 1) for each in wanted)
    return all(_same_place(path, paths.get(name)) for name, path in pairs)


def _has(plan: Plan, name: str, value: Any) -> bool | None:
    """Whether the plan does what a setting asks. None where the plan does not show it."""
    recipe = plan.recipe
    is_patched = bool(recipe.patches or recipe.cures)
    tests: dict[tuple[str, ...], Callable[[], bool | None]] = {
        ("tag",): lambda: version_of_tag(value) == recipe.version,
        ("cuda", "cudnn", "nccl", "tensorrt"): lambda: _has_install(plan, name, value),
        ("python",): lambda: _has_python(plan, value),
        ("compiler",): lambda: is_named(recipe.compiler, value, recipe.os),
        ("compute", "cuda_compiler", "cpu_flags", "xla", "without", "system_libs"): lambda: (
            value == getattr(recipe, name)
        ),
        ("bazel_options", "build_packages"): lambda: set(value) <= set(getattr(recipe, name)),
        ("rehearse",): lambda: value == plan.rehearsal,
        ("speedups",): lambda: value == plan.speedups,
        ("force",): lambda: value or not recipe.forced,
        ("patches",): lambda: (is_patched or None) if value else not is_patched,
        ("replace",): lambda: _has_replacements(plan, value),
        ("remote_cache", "remote_executor"): lambda: value == getattr(plan, name),
        ("out", "output_root"): lambda: _same_place(value, getattr(plan, name)),
        # A bundle or an installer leaves these elsewhere than where they were named.
        ("rules", "headers"): lambda: _same_place(value, getattr(plan, name)) or None,
        ("source",): lambda: _same_place(value, plan.source.origin) or None,
        ("bazel",): lambda: _same_place(value, plan.bazel.path) or None,
    }
    return next((test() for names, test in tests.items() if name in names), None)


def _in_force(config: str | None) -> Iterator[Stated]:
    """What the file and the variables say, without what the variables overrule."""
    settled = set(_FREE)
    for each in reversed(stated_settings({}, config)):
        if each.name not in settled and each.value is not None:
            yield each
        if not each.adds:
            settled.add(each.name)


def _is_new(stated: Stated, configured: Configured) -> bool:
    taken = _mark(stated.name, stated.value)
    return {taken, _mark(stated.name, stated.value, is_variable=stated.is_variable)}.isdisjoint(
        configured.marks
    )


def _config_of(configured: Configured | None) -> str | None:
    """In the directory of `configure`, the file that it read stays the one to read."""
    if not configured or configured.directory != os.getcwd() or os.environ.get("TFREFIT_CONFIG"):
        return None
    return configured.config if configured.config and os.path.isfile(configured.config) else None


def _removals(configured: Configured | None) -> Iterator[Problem]:
    """A variable is often set for one command, and a file may be made for one. An edit is meant."""
    if not (configured and configured.config and configured.from_file):
        return
    if not os.path.isfile(configured.config):
        warn(f"{configured.config} is gone, but the plan keeps its settings. {_AGAIN} to do without them.")
        return
    stated = (each for each in stated_settings({}, configured.config) if each.value is not None)
    left = {key for each in stated for _, key in _items(each)}
    for name, mark in dict(key for key in configured.from_file if key not in left).items():
        what = f"A value of {name}" if mark else name
        yield Problem(
            f"{what} has been taken out of {configured.config}, and the plan still has it.",
            f"{_AGAIN} to plan without it, or put it back.",
        )


def require_agreement(plan: Plan, configured: Configured | None) -> None:
    """A setting that `configure` saw has had its turn. Any other must be one that the plan fulfils."""
    problems = list(_removals(configured))
    for stated in _in_force(_config_of(configured)):
        if (configured and not _is_new(stated, configured)) or (has := _has(plan, stated.name, stated.value)):
            continue
        if configured or (stated.is_variable and has is False):
            cause = f"{stated.origin} asks for something that the plan does not have."
            problems.append(Problem(cause, f"{_AGAIN} to plan with it, or take the setting back."))
        else:  # The first release kept no record, so a flag may have overruled this one.
            warn(f"{stated.origin} may differ from the stored plan, which is followed. {_AGAIN} to be sure.")
    folder = configured.patch_dir if configured else None
    if configured and folder and os.path.isdir(folder) and digest_of_cures(folder) != configured.patch_digest:
        problems.append(Problem(f"The patches in {folder} have changed since `configure`.", f"{_AGAIN}."))
    if problems:
        name = f"{plan.recipe.version}+{plan.recipe.local_version}"
        raise Refusal(f"The settings no longer match the plan for {name}:", problems)
