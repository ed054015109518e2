"""Makes a forge's archive again from a git repository, byte for byte."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from tfrefit.core.errors import RefitError
from tfrefit.core.files import remove_tree
from tfrefit.core.process import run_or_fail
from tfrefit.dependencies.model import Pin
from tfrefit.source.addresses import shown
from tfrefit.source.git import run_git

PLACEHOLDERS = ("host", "owner", "repo")
_PROJECT = r"(?P<host>[^/@]+)[/:](?P<owner>[^/]+)/(?P<repo>[^/]+?)"
_FORMAT = r"\.(?P<format>tar\.gz|zip)$"
_ARCHIVE_ADDRESSES = (
    re.compile(rf"{_PROJECT}/-/archive/(?P<ref>.+)/[^/]+?{_FORMAT}"),
    # GitHub reads a commit from its first 40 digits, and lets any file name follow it.
    re.compile(rf"{_PROJECT}/archive/(?P<ref>[0-9a-f]{{40}})[0-9a-f]?(?:/[^/]+?)?{_FORMAT}"),
    re.compile(rf"{_PROJECT}/archive/(?:refs/(?:tags|heads)/)?(?P<ref>.+?){_FORMAT}"),
    # Many projects make their release's file with `git archive`.
    re.compile(rf"{_PROJECT}/releases/download/(?P<ref>[^/]+)/(?P<asset>[^/]+?){_FORMAT}"),
)
_GIT_ADDRESS = re.compile(rf"{_PROJECT}(?:\.git)?/?$")
# A zip holds local times. GitHub's are US Pacific, and GitLab's UTC.
_ZIP_ZONES = ("PST8PDT,M3.2.0,M11.1.0", "UTC0")
_AS_ON_THE_FORGES = ("-c", "tar.umask=0002", "-c", f"core.attributesFile={os.devnull}")
_DEEPEST = 3  # As in MIRROR/host/owner/repo.


@dataclass(frozen=True)
class Origin:
    """The commit that a pin stands for."""

    host: str
    owner: str
    repo: str
    ref: str
    format: str
    top: str  # The archive's one directory, if it has one.


def origin_of(pin: Pin) -> Origin | None:
    """None for an address that names no commit or tag."""
    if pin.kind == "git":
        found = _GIT_ADDRESS.search(pin.addresses[0])
        host, owner, repo = found.groups() if found else ("", "", pin.name)
        return Origin(host, owner, repo, pin.revision or "HEAD", "tar", pin.name)
    matches = (pattern.search(address) for address in pin.addresses for pattern in _ARCHIVE_ADDRESSES)
    if not (found := next(filter(None, matches), None)):
        return None
    ref = unquote(found["ref"])
    # The pin knows the directory best: it bears the name that the project had at the time.
    usual = "" if "asset" in found.groupdict() else f"{found['repo']}-{re.sub(r'^v(?=[0-9])', '', ref)}"
    top = pin.strip_prefix.partition("/")[0] or usual
    return Origin(found["host"], found["owner"], found["repo"], ref, found["format"], top)


def check_mirror(mirror: str) -> None:
    if unknown := set(re.findall(r"\{([^}]*)", mirror)) - set(PLACEHOLDERS):
        cause = f"The git mirror {shown(mirror)} has the unknown placeholder {{{min(unknown)}}}."
    elif re.search("[{}]", re.sub(r"\{\w+\}", "", mirror)) and "{" in mirror:
        cause = f"The git mirror {shown(mirror)} has a brace without its partner."
    elif "{" not in mirror and not os.path.isdir(mirror):
        cause = f"The git mirror {shown(mirror)} is not a directory, and has no {{repo}}."
    else:
        return
    raise RefitError(cause, "Name a directory of clones, or write https://git.example/{owner}/{repo}.git.")


@cache
def _clones_in(directory: Path, depth: int = _DEEPEST) -> tuple[Path, ...]:
    for place in (directory / ".git", directory):
        if os.path.isfile(place / "HEAD") and os.path.isdir(place / "objects"):
            return (place,)
    children = sorted(directory.glob("*")) if depth and os.path.isdir(directory) else []
    return tuple(clone for child in children for clone in _clones_in(child, depth - 1))


def _git(*arguments: str | Path, zone: str = "UTC0") -> None:
    finished = run_git(*_AS_ON_THE_FORGES, *arguments, env={"TZ": zone})
    if finished.code:
        said = " ".join(finished.stderr.strip().splitlines()[-2:])
        raise RefitError(f"git said: {said}", "Check that the mirror holds the whole commit.")


def _has(clone: Path, ref: str) -> bool:
    return not run_git("--git-dir", clone, "cat-file", "-e", "--end-of-options", f"{ref}^{{commit}}").code


def holders(mirror: str, origin: Origin) -> list[str]:
    """The clones or addresses to try. A commit, unlike a tag, is also found in a clone of another name."""
    if "{" in mirror:
        return [mirror.format(host=origin.host, owner=origin.owner, repo=origin.repo)]
    clones = _clones_in(Path(mirror))

    def named(word: str, among: Iterable[Path]) -> list[Path]:
        name = re.compile(rf"(?i)(?<![\w-]){re.escape(word)}(?![\w-])")
        return [clone for clone in among if name.search(str(clone.relative_to(Path(mirror).parent)))]

    namesakes = named(origin.repo, clones)
    owners = named(origin.owner, namesakes) if origin.owner else []
    if re.fullmatch(r"[0-9a-f]{40}", origin.ref):
        candidates = [*owners, *namesakes, *clones]
    elif origin.format != "tar":  # The pinned hash will tell.
        candidates = [*owners, *namesakes]
    else:  # Nothing tells a fork's tag from the owner's.
        candidates = owners or (namesakes if len(namesakes) == 1 else [])
    return [str(clone) for clone in dict.fromkeys(candidates) if _has(clone, origin.ref)]


def archives(holder: str, origin: Origin, scratch: Path) -> Iterator[Path]:
    """Yields each archive that the forge may have made of this commit."""
    clone, ref = next(iter(_clones_in(Path(holder), 0)), None), origin.ref
    if clone is None:
        clone, ref = scratch / "clone", "FETCH_HEAD"
        remove_tree(clone)
        _git("init", "--quiet", "--bare", clone)
        _git("--git-dir", clone, "fetch", "--quiet", "--depth=1", "--", holder, origin.ref)
    file = scratch / ("archive.zip" if origin.format == "zip" else "archive.tar")
    prefix = f"{origin.top}/" if origin.top else ""
    command = ("--git-dir", clone, "archive", f"--prefix={prefix}", "--output", file, "--", ref)
    for zone in _ZIP_ZONES if origin.format == "zip" else _ZIP_ZONES[:1]:
        _git(*command, zone=zone)
        if origin.format == "tar.gz":
            # Python's own gzip packs the same tar to other bytes.
            run_or_fail(["gzip", "-nf", file], "compress the archive", "Check the free disk space.")
        yield file.with_suffix(f".{origin.format}")
