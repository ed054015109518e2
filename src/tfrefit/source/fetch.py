"""Turns a tag, URL, archive or directory into a cached tree, whose hash must stay that of its first use."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tfrefit.core.console import say
from tfrefit.core.documents import fingerprint, load_document, save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.files import human_size, locked, remove_tree, sha256_of
from tfrefit.core.home import Area
from tfrefit.releases import near_tags, tag_of, version_of_tag
from tfrefit.source import git, limits
from tfrefit.source.addresses import local_path, shown, source_urls, without_credentials, without_query
from tfrefit.source.archives import extract
from tfrefit.source.directories import content_sha256, copy_checkout, tree_sha256
from tfrefit.source.download import WrongHash, download
from tfrefit.source.model import SourceTree
from tfrefit.source.sealed import is_intact, sealed
from tfrefit.source.tree import Reader, archive_reader, reader, tree_version


@dataclass(frozen=True)
class Record:
    origin: str
    sha256: str
    format: int = 1


def records_directory() -> Path:
    return Area.STATE.path / "source-hashes"


def record_path(key: str) -> Path:
    return records_directory() / f"{fingerprint(key)}.json"


def load_record(key: str) -> Record | None:
    """Reads the recorded hash. Damage is an error: to ignore it would trust whatever comes next."""
    path = record_path(key)
    if not path.exists():
        return None
    remedy = f"Delete {path}; the next download is then trusted as a first one."
    record = load_document(path, Record, "recorded source hash", remedy)
    if not re.fullmatch(r"[0-9a-f]{64}", record.sha256):
        raise RefitError(f"The recorded source hash {path} is damaged: it holds no sha256.", remedy)
    return record


def save_record(key: str, record: Record) -> None:
    save_document(record_path(key), record)


def changed_since_first_use(key: str, cause: str) -> RefitError:
    return RefitError(
        f"{cause} That hash was recorded when this source was first fetched.",
        f"Find out why it changed. If you trust the new content, delete {record_path(key)}.",
    )


def _spelt(tag: str | None) -> str | None:
    return tag_of(version_of_tag(tag)) if tag else None


def _check_tag(tag: str | None, version: Version, origin: object) -> None:
    """Newer trees do not record that they are a release candidate, so a plain number fits its candidates."""
    if tag and (Version(tag).release != version.release or version.pre not in (None, Version(tag).pre)):
        raise RefitError(
            f"{origin} holds TensorFlow {version}, not {tag}.",
            f"Use the source of {tag}, or ask for the tag {tag_of(version)}.",
        )


def _tree_path(sha256: str) -> Path:
    return Area.SOURCES.path / sha256[:16]


def _checked(tag: str | None, sha256: str, origin: str) -> SourceTree:
    version = tree_version(reader(_tree_path(sha256)), origin)
    _check_tag(tag, version, origin)
    return SourceTree(_tree_path(sha256), version, sha256, origin)


def _cached(tag: str | None, sha256: str, origin: str, fill: Callable[[Path], object]) -> SourceTree:
    def fill_with_tensorflow(draft: Path) -> None:
        fill(draft)
        tree_version(reader(draft), origin)

    sealed(_tree_path(sha256), fill_with_tensorflow)
    return _checked(tag, sha256, origin)


def _from_archive(tag: str | None, archive: Path, sha256: str, origin: str) -> SourceTree:
    def fill(draft: Path) -> None:
        say(f"Unpacking {origin}")
        extract(archive, draft, origin)

    return _cached(tag, sha256, origin, fill)


def _from_directory(tag: str | None, directory: Path) -> SourceTree:
    _check_tag(tag, tree_version(reader(directory), directory), directory)
    sha256 = content_sha256(directory)

    def fill(draft: Path) -> None:
        say(f"Copying {directory}")
        copy_checkout(directory, draft)
        if tree_sha256(draft) != sha256:
            raise RefitError(f"{directory} changed while it was being copied.", "Run this again.")

    return _cached(tag, sha256, str(directory), fill)


def _from_urls(tag: str | None, key: str, urls: Sequence[str], pinned: str | None = None) -> SourceTree:
    archive = Area.DOWNLOADS.path / f"source-{fingerprint(key)}"
    with locked(record_path(key)):
        record = load_record(key)
        if record and is_intact(_tree_path(record.sha256)):
            return _checked(tag, record.sha256, shown(record.origin))
        try:
            sha256 = download(urls, archive, sha256=record.sha256 if record else pinned)
        except WrongHash as error:
            raise (error if pinned else changed_since_first_use(key, error.cause)) from None
        origin = shown(record.origin if record else urls[0])
        try:
            tree = _from_archive(tag, archive, sha256, origin)
        except RefitError:
            archive.unlink(missing_ok=True)
            raise
        save_record(key, Record(origin, sha256))
        return tree


@contextmanager
def _offering_near_tags(tag: str | None, known_tags: Sequence[str]) -> Iterator[None]:
    """Adds the nearest known tags to an error. An unknown tag is tried first, since it may be new."""
    try:
        yield
    except RefitError as error:
        if not tag or not known_tags or tag in known_tags:
            raise
        cause = f"{tag} is not a release that tf-refit knows. {error.cause}"
        raise RefitError(cause, near_tags(tag, known_tags) + error.next_step) from error


def _from_git(tag: str | None, source: git.GitSource) -> SourceTree:
    origin = str(source)
    # What is masked in a path may be all that tells two repositories apart.
    key = f"{without_query(source.url)}#{source.ref}{git.current_commit(source) if source.moves else ''}"
    scratch = Area.DOWNLOADS.path / f"git-{fingerprint(key)}"
    with locked(scratch):
        record = load_record(key)
        if record and is_intact(_tree_path(record.sha256)):
            return _checked(tag, record.sha256, origin)
        say(f"Fetching {origin}")
        remove_tree(scratch)
        (files := scratch / "files").mkdir(parents=True)
        try:
            extract(git.export(source, scratch), files, origin)
            sha256 = tree_sha256(files)
            if record and record.sha256 != sha256:
                cause = f"{origin} has the sha256 {sha256}, and {record.sha256} was expected."
                raise changed_since_first_use(key, cause)
            tree = _cached(tag, sha256, origin, lambda draft: copy_checkout(files, draft))
        finally:
            remove_tree(scratch)
        save_record(key, Record(origin, sha256))
        return tree


def _existing(path: Path) -> Path:
    if not (path.is_dir() or path.is_file()):
        raise RefitError(
            f"The source {path} is not a directory or a file.",
            "Name a directory, an archive, or a git or archive URL with its https://.",
        )
    if path.is_file() and path.stat().st_size > limits.DOWNLOAD_BYTES:
        raise limits.past_limit(path, f"{human_size(limits.DOWNLOAD_BYTES)} for an archive")
    return path.resolve()


def _pinned_hash(url: str) -> str | None:
    """The hash in `URL#sha256=...`, as pip writes it."""
    given = re.search(r"(?i)#sha256=(.*)", url)
    if given and not re.fullmatch(r"[0-9a-fA-F]{64}", given[1]):
        raise RefitError(f"The sha256 in {shown(url)} is not 64 hexadecimal digits.", "Copy it again.")
    return given[1] if given else None


def fetch(
    tag: str | None, source: str | None, *, mirror: str | None = None, known_tags: Sequence[str] = ()
) -> SourceTree:
    """Gets the source into the cache. With both a tag and a source, the source must hold that tag."""
    tag = _spelt(tag)
    if not source:
        if not tag:
            raise RefitError("No source is named.", "Give --tag, like v2.14.1, or --source.")
        with _offering_near_tags(tag, known_tags):
            # Keyed by the tag alone, so that a mirror is held to the hash that another address gave.
            return _from_urls(tag, tag, source_urls(tag, mirror))
    if repository := git.git_source(source, tag):
        with _offering_near_tags(tag, known_tags):
            return _from_git(tag, repository)
    if not (path := local_path(source)):
        return _from_urls(tag, without_credentials(source), [source], _pinned_hash(source))
    if (path := _existing(path)).is_dir():
        return _from_directory(tag, path)
    return _from_archive(tag, path, sha256_of(path), str(path))


def _recorded_reader(key: str) -> Reader | None:
    record = load_record(key)
    return reader(_tree_path(record.sha256)) if record and is_intact(_tree_path(record.sha256)) else None


def _reader_at_hand(tag: str | None, source: str) -> Reader | None:
    if repository := git.git_source(source, tag):
        return None if repository.moves else _recorded_reader(str(repository))
    if not (path := local_path(source)):
        return _recorded_reader(without_credentials(source))
    if (path := _existing(path)).is_dir():
        return reader(path)
    unpacked = _tree_path(sha256_of(path))
    return reader(unpacked) if is_intact(unpacked) else archive_reader(path)


def peek(tag: str | None, source: str | None) -> Reader | None:
    """Returns a reader of the tree's files, if that needs no download and writes nothing."""
    tag = _spelt(tag)
    if not source:
        return _recorded_reader(tag) if tag else None
    if read := _reader_at_hand(tag, source):
        _check_tag(tag, tree_version(read, shown(source)), shown(source))
    return read
