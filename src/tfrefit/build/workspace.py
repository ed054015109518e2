"""Our own copy of the source, patched and configured. Hold `locked(plan.work)` while using it."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path

from tfrefit.build.environment import build_variables, ensure_environment, ensure_links
from tfrefit.build.own_python import write_python_repository
from tfrefit.build.plan import USER_RC, Plan, places_of
from tfrefit.build.rehearsal import Rehearsal, rehearsal_files, rehearsal_for
from tfrefit.build.speedups import speedup_edits
from tfrefit.core.console import say, warn
from tfrefit.core.documents import load_cached, save_cached
from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_directory, discard, make_directory, remove_tree, write_file
from tfrefit.core.home import OWNER_MARK
from tfrefit.core.process import run_or_fail
from tfrefit.core.stamps import changed_files, stamps_by_name
from tfrefit.dependencies.rules import obtain_rules
from tfrefit.patching.apply import apply_edits, apply_patches
from tfrefit.patching.model import Edit
from tfrefit.plan.bazelrc import render_bazelrc, tree_files
from tfrefit.source.sealed import is_intact
from tfrefit.source.tree import reader

RC_NAME = ".tf_configure.bazelrc"


def _link_tree(source: Path, target: Path) -> list[str]:
    """Hard links cost no space and little time. Returns the relative paths of the regular files."""
    files, pending = [], [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{source}/{folder}") as entries:
            for entry in entries:
                name = folder + entry.name
                if entry.is_symlink():
                    shutil.copy(entry.path, f"{target}/{name}", follow_symlinks=False)
                elif entry.is_dir():
                    os.mkdir(f"{target}/{name}")
                    pending.append(f"{name}/")
                else:
                    files.append(name)
                    try:
                        os.link(entry.path, f"{target}/{name}")
                    except OSError:
                        shutil.copy2(entry.path, f"{target}/{name}")
    return files


def _seal(plan: Plan) -> Path:
    return plan.work / "files.json"


def _speedups_file(plan: Plan) -> Path:
    """Says which edits of theirs the workspace has. Plans that share it may differ in them."""
    return plan.work / "speedups.json"


def rules_of(plan: Plan, rehearsal: Rehearsal) -> dict[str, Path]:
    return obtain_rules(replace(plan, rehearsal=True).store, plan.supply, rehearsal.rules, plan.rules)


def _generated_files(plan: Plan) -> dict[str, str]:
    places = places_of(plan.recipe)
    files = {RC_NAME: render_bazelrc(plan.recipe, places), **tree_files(plan.recipe, places)}
    shipped = (reader(plan.source.path)(".bazelrc") or "").splitlines()
    if plan.recipe.rc_imports:
        files[".bazelrc"] = "\n".join([*shipped, *plan.recipe.rc_imports, ""])
    # The oldest Bazels have no try-import.
    if plan.own_options and not any(line.startswith("try-import") and USER_RC in line for line in shipped):
        files[RC_NAME] += f"import %workspace%/{USER_RC}\n"
    if plan.rehearsal and (rehearsal := rehearsal_for(plan)):
        files |= rehearsal_files(plan, rehearsal, rules_of(plan, rehearsal))
    return files


def _copy_own_options(old: Path, new: Path) -> None:
    if (old / USER_RC).is_file():
        write_file(new / USER_RC, (old / USER_RC).read_bytes())


def carry_own_options(earlier: Plan, plan: Plan) -> None:
    """Another Python or patch means another workspace, and the user's .bazelrc.user goes along."""
    if earlier.own_options and earlier.own_options != plan.own_options:
        if plan.own_options:
            (plan.workspace / USER_RC).replace(plan.workspace / f"{USER_RC}.old")
        _copy_own_options(earlier.workspace, plan.workspace)
    if plan.own_options:
        say(f"  Your options in {plan.workspace / USER_RC} apply too.")


def configure_workspace(plan: Plan) -> None:
    """Copies and patches the tree if it is not there, and writes this plan's configuration into it."""
    generated, speedups = _generated_files(plan), speedup_edits(plan)
    if (load_cached(_speedups_file(plan), list[Edit]) or []) != speedups:
        _set_aside_if_changed(plan)
        _seal(plan).unlink(missing_ok=True)
    if not (_seal(plan).exists() and plan.workspace.is_dir()):
        _seal(plan).unlink(missing_ok=True)
        if not is_intact(plan.source.path):
            raise RefitError("The cached source was removed or changed.", "Run `tf-refit configure` again.")
        with atomic_directory(plan.workspace) as draft:
            files = _link_tree(plan.source.path, draft)
            apply_patches(draft, plan.recipe.patches)
            apply_edits(draft, [*plan.tree_edits, *speedups])
            _copy_own_options(plan.workspace, draft)
        save_cached(_speedups_file(plan), speedups)
        save_cached(_seal(plan), stamps_by_name(plan.workspace, sorted(set(files) - {*generated, USER_RC})))
    for name, content in generated.items():
        write_file(plan.workspace / name, content)


def _set_aside_if_changed(plan: Plan) -> None:
    """The manifest names the source and the patches, so nothing else may reach the wheel."""
    sealed = load_cached(_seal(plan), dict[str, int])
    if sealed is not None and plan.workspace.is_dir():
        changed = changed_files(plan.workspace, sealed)
        if not changed:
            return
        aside = plan.work / "changed"
        discard(aside)
        plan.workspace.rename(aside)
        _copy_own_options(aside, plan.workspace)
        warn(
            f"{changed[0]} was changed in the workspace, which is now kept in {aside} and made afresh. "
            "To build with changes of your own, use --patch-dir or --source."
        )
    _seal(plan).unlink(missing_ok=True)


def prepare_to_build(plan: Plan) -> None:
    _set_aside_if_changed(plan)
    configure_workspace(plan)
    if plan.output_root:  # Outside the home, `clean` frees only what it is told of and finds marked.
        write_file(plan.work / "output-base", f"{plan.output_base}\n")
        write_file(plan.output_base / OWNER_MARK, "")
    remove_tree(plan.temporary)
    make_directory(plan.temporary)
    ensure_environment(plan)
    ensure_links(plan.recipe)
    write_python_repository(plan)
    for script in plan.recipe.setup_scripts:
        words = [word.replace("{workspace}", str(plan.workspace)) for word in script]
        run_or_fail(
            [places_of(plan.recipe).python, *words],
            "run TensorFlow's set-up script",
            "Check that the source is a whole TensorFlow release.",
            cwd=plan.workspace,
            env=build_variables(plan),
        )
