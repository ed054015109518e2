"""Applies cures to a tree: all or nothing, and harmless to repeat."""

from __future__ import annotations

import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_file
from tfrefit.patching.diffs import FileDiff
from tfrefit.patching.hunks import Mismatch, apply_diff, is_applied
from tfrefit.patching.model import Cure, Edit, Patch
from tfrefit.patching.patchfile import read_patch
from tfrefit.source.tree import Reader, reader


@dataclass(frozen=True)
class _Change:
    file: Path
    before: bytes | None  # None: there is no such file.
    after: bytes | None
    mode: int


def is_needed(edit: Edit, text: str | None) -> bool:
    return text is not None and edit.find in text and not (edit.find in edit.replace and edit.replace in text)


def has_work(cure: Cure, read: Reader) -> bool:
    """False for a cure of nothing but edits, none of which finds its place."""
    return bool(cure.options or cure.patch) or any(is_needed(edit, read(edit.file)) for edit in cure.edits)


def apply_edits(tree: Path, edits: Iterable[Edit]) -> None:
    for edit in edits:
        file = (tree / edit.file).resolve()
        if file.is_relative_to(tree.resolve()) and is_needed(edit, reader(tree)(edit.file)):
            content = file.read_bytes()
            line_end = "\r\n" if b"\r\n" in content else "\n"
            old, new = (text.replace("\n", line_end).encode() for text in (edit.find, edit.replace))
            _put(file, content.replace(old, new, 1), stat.S_IMODE(file.stat().st_mode))


def apply_cures(tree: Path, cures: Iterable[Cure]) -> list[Cure]:
    """Returns those that had work to do there."""
    needed = [cure for cure in cures if has_work(cure, reader(tree))]
    apply_patches(tree, [cure.patch for cure in needed if cure.patch])
    apply_edits(tree, [edit for cure in needed for edit in cure.edits])
    return needed


def apply_patches(tree: Path, patches: Iterable[Patch]) -> None:
    """Files are replaced and never written in place, since they may be hard links to the cache."""
    tree = tree.resolve()
    by_file: dict[Path, list[tuple[Patch, FileDiff]]] = {}
    for patch in patches:
        for diff in _diffs_of(patch):
            file = (tree / diff.path).resolve()
            if not file.is_relative_to(tree) or file.is_dir():
                raise _refusal(patch, diff, "it is not a file inside the source tree")
            by_file.setdefault(file, []).append((patch, diff))
    changes = [_work_out(file, diffs) for file, diffs in by_file.items()]
    with ExitStack() as undo:
        for change in changes:
            if change.after != change.before:
                for directory in _missing_parents(change.file):
                    directory.mkdir()
                    undo.callback(directory.rmdir)
                _put(change.file, change.after, change.mode)
                undo.callback(_put, change.file, change.before, change.mode)
        undo.pop_all()


def _diffs_of(patch: Patch) -> tuple[FileDiff, ...]:
    file = read_patch(Path(patch.path))
    if file.patch.sha256 != patch.sha256:
        raise RefitError(
            f"The patch {patch.path} has changed since it was chosen.", "Run `tf-refit configure` again."
        )
    return file.files


def _work_out(file: Path, diffs: Sequence[tuple[Patch, FileDiff]]) -> _Change:
    content = before = file.read_bytes() if file.exists() else None
    # Taking off what is there already, last first, also copes with a patch that edits another's lines.
    for _, diff in reversed(diffs):
        if is_applied(diff, content):
            content = apply_diff(diff.inverse(), content)
    for patch, diff in diffs:
        try:
            content = apply_diff(diff, content)
        except Mismatch as mismatch:
            raise _refusal(patch, diff, str(mismatch)) from mismatch
    new_mode = 0o755 if any(diff.executable for _, diff in diffs) else 0o644
    return _Change(file, before, content, new_mode if before is None else stat.S_IMODE(file.stat().st_mode))


def _refusal(patch: Patch, diff: FileDiff, reason: str) -> RefitError:
    return RefitError(
        f"The patch {patch.name} does not apply to {diff.path}: {reason}. No file was changed.",
        f"Correct {patch.path} or narrow its ranges. A patch of the same name in --patch-dir replaces one "
        "of tf-refit's, and --no-patches leaves all out.",
    )


def _missing_parents(file: Path) -> Iterator[Path]:
    return (parent for parent in reversed(file.parents) if not parent.exists())


def _put(file: Path, content: bytes | None, mode: int) -> None:
    if content is None:
        file.unlink()
        return
    with atomic_file(file) as draft:
        draft.write_bytes(content)
        draft.chmod(mode | stat.S_IWUSR)
