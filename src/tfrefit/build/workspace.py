"""Our own copy of the source, patched and configured. Hold `locked(plan.work)` while using it."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tfrefit.build.environment import build_variables, ensure_environment, ensure_links
from tfrefit.build.launchers import write_launchers
from tfrefit.build.network import write_trust_store
from tfrefit.build.own_python import write_python_repository
from tfrefit.build.plan import USER_RC, Plan, places_of
from tfrefit.build.precompiling import write_wrapper
from tfrefit.build.rehearsal import Rehearsal, rehearsal_files, rehearsal_for
from tfrefit.build.sharing import link_environments
from tfrefit.build.speedups import speedup_edits
from tfrefit.core.console import warn
from tfrefit.core.documents import load_cached, save_cached
from tfrefit.core.errors import RefitError
from tfrefit.core.files import (
    atomic_directory,
    discard,
    is_locked,
    locked,
    make_directory,
    remove_tree,
    write_file,
)
from tfrefit.core.home import OWNER_MARK, Area
from tfrefit.core.process import run_or_fail
from tfrefit.core.stamps import changed_files, stamps_by_name
from tfrefit.dependencies.rules import obtain_rules
from tfrefit.patching.apply import apply_edits, apply_patches
from tfrefit.patching.model import Edit
from tfrefit.plan.bazelrc import render_bazelrc, tree_files
from tfrefit.source.directories import entries
from tfrefit.source.sealed import is_intact
from tfrefit.source.tree import reader

RC_NAME = ".tf_configure.bazelrc"
SEAL_NAME = "files.json"
# What we and Bazel write in a workspace after its seal.
_GENERATED = re.compile(r"\.bazelrc|WORKSPACE|MODULE\.bazel(\.lock)?|(tensorflow/)?\.?tfrefit_.*")


def _link_tree(source: Path, target: Path) -> None:
    """Hard links cost no space and little time."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{source}/{folder}") as children:
            for entry in children:
                name = folder + entry.name
                if entry.is_symlink():
                    shutil.copy(entry.path, f"{target}/{name}", follow_symlinks=False)
                elif entry.is_dir():
                    os.mkdir(f"{target}/{name}")
                    pending.append(f"{name}/")
                else:
                    try:
                        os.link(entry.path, f"{target}/{name}")
                    except OSError:
                        shutil.copy2(entry.path, f"{target}/{name}")


def _seal(plan: Plan) -> Path:
    return plan.work / SEAL_NAME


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
    if plan.rehearsal and (rehearsal := rehearsal_for(plan)):
        files |= rehearsal_files(plan, rehearsal, rules_of(plan, rehearsal))
    return files


def refuse_options_in(workspace: Path) -> None:
    if os.path.lexists(stray := workspace / USER_RC):
        raise RefitError(
            f"{stray} would reach the wheel of every project that shares this workspace.",
            "Move it to the directory where you run `tf-refit configure`, and configure again.",
        )


def configure_workspace(plan: Plan) -> None:
    """Copies and patches the tree if it is not there, and writes this plan's configuration into it."""
    refuse_options_in(plan.workspace)
    generated, speedups = _generated_files(plan), speedup_edits(plan)
    if (load_cached(_speedups_file(plan), list[Edit]) or []) != speedups:
        _undo_edits(plan)
        _seal(plan).unlink(missing_ok=True)
    if not (_seal(plan).exists() and plan.workspace.is_dir()):
        _seal(plan).unlink(missing_ok=True)
        if not is_intact(plan.source.path):
            raise RefitError("The cached source was removed or changed.", "Run `tf-refit configure` again.")
        with atomic_directory(plan.workspace) as draft:
            _link_tree(plan.source.path, draft)
            apply_patches(draft, plan.recipe.patches)
            apply_edits(draft, [*plan.tree_edits, *speedups])
            (draft / USER_RC).unlink(missing_ok=True)  # The source's own is among the plan's options.
        save_cached(_speedups_file(plan), speedups)
        listed = entries(plan.workspace, checkout=True)
        names = (name for name, _ in listed if name not in generated)
        save_cached(_seal(plan), stamps_by_name(plan.workspace, names, listed))
    for name, content in generated.items():
        write_file(plan.workspace / name, content, private=name == RC_NAME)  # An option may hold a secret.


def edits_in(workspace: Path) -> list[str] | None:
    """The files that someone has changed, removed or added there. None without a sound seal."""
    if (stamps := load_cached(workspace.with_name(SEAL_NAME), dict[str, int])) is None:
        return None
    sealed_at = workspace.with_name(SEAL_NAME).stat().st_ctime_ns
    listed = entries(workspace, checkout=True)
    newer = (name for name, status in listed if status.st_ctime_ns >= sealed_at)
    added = [name for name in newer if name not in stamps and not _GENERATED.fullmatch(name)]
    return [*changed_files(workspace, stamps, listed), *added]


def _edits(plan: Plan) -> list[str] | None:
    """As `edits_in`, less a file that an option like --profile=NAME has Bazel write there."""
    written = {option.partition("=")[2] for option in plan.recipe.bazel_options}
    edits = edits_in(plan.workspace) if plan.workspace.is_dir() else None
    return edits and [name for name in edits if name not in written or (plan.source.path / name).exists()]


def _set_aside_if_changed(plan: Plan) -> None:
    """The manifest names the source and the patches, so nothing else may reach the wheel."""
    refuse_options_in(plan.workspace)
    edited = _edits(plan)
    if edited == []:
        return
    if edited:
        places = (plan.work / (f"changed-{n}" if n > 1 else "changed") for n in itertools.count(1))
        aside = plan.workspace.rename(next(place for place in places if not place.exists()))
        warn(
            f"{edited[0]} was changed in the workspace, which is now kept in {aside} and made afresh. "
            "To build with changes of your own, use --patch-dir or --source."
        )
    _seal(plan).unlink(missing_ok=True)


def _edited_repositories(plan: Plan) -> Iterator[tuple[Path, Path]]:
    """Each of Bazel's own copies that holds a file newer than the mark with which it ends a fetch."""
    for marker in plan.output_base.glob("external/@*.marker"):
        repository, fetched = marker.with_name(marker.stem[1:]), marker.stat().st_ctime_ns
        if repository.is_dir() and not repository.is_symlink():
            files = entries(repository, checkout=True)
            if any(status.st_ctime_ns > fetched for _, status in files):
                yield repository, marker


def _discard_edited_repositories(plan: Plan) -> None:
    for repository, marker in list(_edited_repositories(plan)):
        marker.unlink()
        discard(repository)
        warn(f"{repository} was changed, and is fetched again. To change it, use a patch or --replace.")


def was_edited(plan: Plan, *, or_added_to: bool = True) -> bool:
    """Whether Bazel may have read something that is not in the plan since `prepare_to_build`."""
    links = (each.resolve() for each in plan.output_base.glob("external/*") if each.is_symlink())
    prepared = [each for each in links if each.parent == Area.TOOLS.path and each.is_dir()]
    edits = _edits(plan)
    if edits and not or_added_to:
        edits = [name for name in edits if (plan.source.path / name).exists()]
    return edits != [] or any(_edited_repositories(plan)) or not all(map(is_intact, prepared))


def remove_workspace(plan: Plan) -> bool:
    """Removes it with Bazel's output, unless it is in use or holds someone's work. Returns whether it did."""
    if not is_locked(plan.work):
        with locked(plan.work):
            if (
                plan.workspace.is_dir()
                and edits_in(plan.workspace) == []
                and not any(plan.work.glob("changed*"))
            ):
                discard(plan.output_base)
                discard(plan.work)
                return True
    return False


def _undo_edits(plan: Plan) -> None:
    if was_edited(plan):
        # Bazel's own record may pair an unedited file with what was made from the edited one.
        discard(plan.output_base / "action_cache")
        _set_aside_if_changed(plan)
        _discard_edited_repositories(plan)


def prepare_to_build(plan: Plan) -> None:
    """Writes every file that Bazel's command names, other than the dependencies."""
    _undo_edits(plan)
    configure_workspace(plan)
    if plan.output_root:  # Outside the home, `clean` frees only what it is told of and finds marked.
        write_file(plan.work / "output-base", f"{plan.output_base}\n")
        write_file(plan.output_base / OWNER_MARK, "")
    remove_tree(plan.temporary)
    make_directory(plan.temporary)
    ensure_environment(plan)
    ensure_links(plan.recipe)
    write_python_repository(plan)
    write_launchers(plan)
    write_wrapper(plan)
    link_environments(plan)
    write_trust_store(plan.trust_store)
    for script in plan.recipe.setup_scripts:
        words = [word.replace("{workspace}", str(plan.workspace)) for word in script]
        run_or_fail(
            [places_of(plan.recipe).python, *words],
            "run TensorFlow's set-up script",
            "Check that the source is a whole TensorFlow release.",
            cwd=plan.workspace,
            env=build_variables(plan),
        )
