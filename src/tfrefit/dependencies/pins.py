"""The dependencies that a tree pins, read with no Bazel and no network."""

from __future__ import annotations

import base64
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tfrefit.dependencies.model import Pin, Preparation
from tfrefit.dependencies.starlark import MAIN, Declaration, Workspace, split_label
from tfrefit.dependencies.store import Store
from tfrefit.patching.apply import is_needed
from tfrefit.patching.diffs import parse_diff
from tfrefit.patching.hunks import Mismatch, apply_diff
from tfrefit.patching.model import Cure
from tfrefit.source.tree import Reader, archive_reader, reader

BUILD_FILE = "BUILD.bazel"  # Bazel prefers this name to a BUILD that the project ships.
_FILE_DIFF = re.compile(r"(?m)^(?=diff -)")
_SINGLE_FILES = {"http_file": "file/downloaded", "http_jar": "jar/downloaded.jar"}


def _texts(attributes: Mapping[str, Any], *names: str) -> tuple[str, ...]:
    values = [attributes.get(name) for name in names]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return tuple(dict.fromkeys(item for item in items if isinstance(item, str) and item))


def _text(attributes: Mapping[str, Any], *names: str) -> str:
    return next(iter(_texts(attributes, *names)), "")


def _table(attributes: Mapping[str, Any], name: str) -> dict[str, Any]:
    return value if isinstance(value := attributes.get(name), dict) else {}


def sha256_in(text: str) -> str | None:
    if integrity := re.fullmatch(r"sha256-([A-Za-z0-9+/]{43}=)", text):
        return base64.b64decode(integrity[1]).hex()
    return text.lower() if re.fullmatch(r"[0-9a-fA-F]{64}", text) else None


def _preparation(declaration: Declaration) -> Preparation:
    attributes = declaration.attributes

    def label(attribute: str, text: str) -> str:
        return "@{}//{}:{}".format(*split_label(text, declaration.label_homes.get(attribute, MAIN)))

    copied = {
        path: label(attribute, text)
        for attribute in ("link_files", "additional_build_files")
        for text, path in _table(attributes, attribute).items()
        if isinstance(path, str) and isinstance(text, str)
    }
    if build_file := _text(attributes, "build_file"):
        copied[BUILD_FILE] = label("build_file", build_file)
    build_text = _text(attributes, "build_file_content")
    # TensorFlow's rules say patch_file and strip one directory. Bazel's say patches and strip none.
    usual = ("-p1",) if "patch_file" in attributes else ("-p0",)
    return Preparation(
        deleted=_texts(attributes, "delete"),
        patches=tuple(
            label(attribute, text)
            for attribute in ("patch_file", "patches")
            for text in _texts(attributes, attribute)
        ),
        patch_arguments=_texts(attributes, "patch_args") or usual,
        commands=_texts(attributes, "patch_cmds"),
        copied=copied,
        written={BUILD_FILE: build_text} if build_text else {},
    )


def _file_pin(name: str, addresses: tuple[str, ...], sha256: str, file: str) -> Pin:
    package, base = posixpath.split(file)
    target = package.partition("/")[0] or name
    rule = f'filegroup(name = "{target}", srcs = ["{base}"], visibility = ["//visibility:public"])\n'
    build = {posixpath.join(package, BUILD_FILE): f'exports_files(["{base}"])\n{rule}'}
    return Pin(name, "file", addresses, sha256_in(sha256), file=file, preparation=Preparation(written=build))


def _pins_of(name: str, declaration: Declaration) -> Iterator[Pin]:
    given = declaration.attributes
    addresses, sha256 = _texts(given, "url", "urls"), _text(given, "sha256", "integrity")
    strip_prefix, preparation = _text(given, "strip_prefix"), _preparation(declaration)
    if remote := _texts(given, "remote"):
        revision = _text(given, "commit", "tag", "branch") or None
        yield Pin(name, "git", remote, None, revision, strip_prefix, preparation=preparation)
    elif declaration.rule in _SINGLE_FILES and addresses:
        yield _file_pin(name, addresses, sha256, _SINGLE_FILES[declaration.rule])
    elif addresses:
        yield Pin(name, "archive", addresses, sha256_in(sha256), None, strip_prefix, preparation=preparation)
    elif path := _texts(given, "path", "relpath"):
        yield Pin(name, "path", path, preparation=preparation)
    files = _table(given, "sha256_urls") | {_text(given, "jar_sha256"): given.get("jar_urls")}
    for sha256 in files:
        if addresses := _texts(files, sha256):
            yield _file_pin(name, addresses, str(sha256), posixpath.basename(addresses[0]))


def _patched(text: str | None, path: str, patch: str) -> str | None:
    """The file after one of the tree's patches. Unchanged if our stricter patcher cannot apply it."""
    for part in _FILE_DIFF.split(patch):
        with suppress(ValueError, Mismatch):
            for diff in parse_diff(part)[1] if path in part else ():
                if diff.path == path:
                    content = apply_diff(diff, None if text is None else text.encode())
                    text = None if content is None else content.decode()
    return text


def _reader_of(pin: Pin, store: Store, read_label: Reader, cures: Sequence[Cure]) -> Reader:
    """Reads the dependency as Bazel will see it: with the tree's files and patches, and with our edits."""
    content, steps = store.content(pin), pin.preparation
    if content is None or pin.kind == "file":
        return lambda _: None
    read, inner = reader(content) if content.is_dir() else archive_reader(content), store.inner_directory(pin)

    def read_prepared(path: str) -> str | None:
        if path in steps.copied:
            return read_label(steps.copied[path])
        text = read(posixpath.join(inner, path)) or read(path)
        for label in steps.patches:
            text = _patched(text, path, read_label(label) or "")
        for edit in (edit for cure in cures for edit in cure.edits if edit.file == path):
            if text and is_needed(edit, text):
                text = text.replace(edit.find, edit.replace, 1)
        return text

    return read_prepared


def read_pins(store: Store, cures: Mapping[str, Sequence[Cure]] | None = None) -> list[Pin]:
    """By name. Those that a dependency pins in its turn appear once that dependency is here."""
    readers = {MAIN: reader(store.tree)}

    def read(workspace: Workspace, repository: str, path: str) -> str | None:
        def read_label(label: str) -> str | None:
            holder, package, file = split_label(label)
            return read(workspace, holder, posixpath.join(package, file))

        if repository not in readers and repository in workspace.declared:
            for pin in _pins_of(repository, workspace.declared[repository]):
                readers[repository] = _reader_of(pin, store, read_label, (cures or {}).get(repository, ()))
        return readers[repository](path) if repository in readers else None

    workspace = Workspace(read)
    return [
        replace(pin, is_loaded=name in workspace.loaded)
        for name, declaration in sorted(workspace.declared.items())
        for pin in _pins_of(name, declaration)
    ]


def is_part_of_tree(pin: Pin) -> bool:
    return pin.kind == "path" and not re.match(r"/|\.\.(/|$)|\w:", posixpath.normpath(pin.addresses[0]))
