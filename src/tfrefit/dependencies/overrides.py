"""Prepares a dependency as the tree's rule would, for Bazel to take in place of its own download."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tfrefit.core.documents import fingerprint
from tfrefit.core.errors import RefitError
from tfrefit.core.files import remove_tree, sha256_of, write_file
from tfrefit.core.home import Area
from tfrefit.core.process import run, run_or_fail
from tfrefit.dependencies.model import Pin
from tfrefit.dependencies.starlark import MAIN, split_label
from tfrefit.dependencies.store import Store, replacement_at
from tfrefit.patching.apply import apply_cures
from tfrefit.patching.model import Cure
from tfrefit.source.archives import extract
from tfrefit.source.directories import copy_checkout
from tfrefit.source.sealed import sealed

_BOUNDARY_FILES = ("WORKSPACE", "WORKSPACE.bazel")


def _inside(directory: Path, path: str) -> Path:
    if not (directory / path).parent.resolve().is_relative_to(directory.resolve()) or path.endswith(".."):
        raise RefitError(
            f"TensorFlow's source names {path!r}, which lies outside a dependency.", "Fetch it again."
        )
    return directory / path


def _unpack(pin: Pin, store: Store, content: Path, draft: Path) -> None:
    if pin.kind == "file" and content.is_file():
        write_file(_inside(draft, pin.file), content.read_bytes())
        return
    (whole := draft / ".unpacked").mkdir()
    if content.is_dir():
        copy_checkout(content, whole)
    else:
        keeps_top = pin.kind == "archive" and not pin.strip_prefix
        extract(content, whole, f"The archive of {pin.name}", top="" if keeps_top else None)
    # A replacement may be the whole project, or already the part of it that the pin takes.
    inner = _inside(whole, store.inner_directory(pin) or "no inner directory")
    for entry in (inner if inner.is_dir() else whole).iterdir():
        entry.rename(draft / entry.name)
    remove_tree(whole)


def _apply_trees_patch(pin: Pin, patch: Path, draft: Path, variables: Mapping[str, str] | None) -> None:
    if b"\n@@ " not in patch.read_bytes():  # LLVM's generated.patch is often so. Only Bazel accepts it.
        return
    program = shutil.which("patch", path=(variables or {}).get("PATH")) or "patch"
    options = [*pin.preparation.patch_arguments, "--batch", "--forward", "--no-backup-if-mismatch"]
    finished = run([program, *options, "--input", patch], cwd=draft, env=variables)
    if finished.code:
        said = "".join(f"\n  {line}" for line in finished.output.strip().splitlines()[-8:])
        raise RefitError(
            f"TensorFlow's {patch.name} does not apply to what was supplied for {pin.name}:{said}",
            f"Supply the version that TensorFlow pins ({pin.strip_prefix or pin.addresses[-1]}), unpatched.",
        )


def holders_of(pin: Pin) -> set[str]:
    """The other repositories that hold a patch or a file for this one."""
    labels = (*pin.preparation.patches, *pin.preparation.copied.values())
    return {split_label(label)[0] for label in labels} - {MAIN, pin.name}


def prepared(
    pin: Pin,
    store: Store,
    cures: Sequence[Cure] = (),
    *,
    directory_of: Callable[[str], Path] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Path:
    """The pin's content must be here. `directory_of` finds each of its `holders_of`."""
    steps, content, replacement = pin.preparation, store.content(pin), store.replacements.get(pin.name)
    assert content

    def file_of(label: str) -> Path:
        repository, package, file = split_label(label)
        root = directory_of(repository) if directory_of and repository != MAIN else store.tree
        if not (path := root / package / file).is_file():
            raise RefitError(
                f"TensorFlow prepares {pin.name} with {label}, and {path} is not there.",
                "Check that the source is a whole TensorFlow release.",
            )
        return path

    def fill(draft: Path) -> None:
        if replacement and replacement != replacement_at(pin.name, content):
            raise RefitError(f"{content} has changed since `configure`.", "Run `tf-refit configure` again.")
        _unpack(pin, store, content, draft)
        for path in steps.deleted:
            remove_tree(_inside(draft, path))
        for label in steps.patches:
            _apply_trees_patch(pin, file_of(label), draft, variables)
        for path, label in steps.copied.items():
            write_file(_inside(draft, path), file_of(label).read_bytes().replace(b"%prefix%", b"external"))
        for path, text in steps.written.items():
            write_file(_inside(draft, path), text)
        for command in steps.commands:
            shell = (variables or {}).get("BAZEL_SH", "bash")
            advice = "Supply the version that TensorFlow pins."
            run_or_fail([shell, "-c", command], f"prepare {pin.name}", advice, cwd=draft, env=variables)
        apply_cures(draft, cures)
        if not any((draft / file).is_file() for file in _BOUNDARY_FILES):
            write_file(draft / "WORKSPACE", f'workspace(name = "{pin.name}")\n')

    inputs = [sha256_of(file_of(label)) for label in (*steps.patches, *steps.copied.values())]
    key = fingerprint(pin, replacement and replacement.sha256, inputs, [cure.digest for cure in cures])
    return sealed(Area.TOOLS.path / f"dependency-{key}", fill)
