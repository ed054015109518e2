"""One commit of a git repository, as a tar archive."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.process import Finished, run
from tfrefit.source.addresses import shown

_GIT_URL = re.compile(
    r"""(?ix) git\+\w+://.* | (git|ssh)://.* | [\w.-]+@[\w.-]+:.*
    | \w+://[^?]*\.git/?(@[^@]+)? | https?://([^/]*@)?(github|gitlab)\.com/[^/]+/[^/]+/?"""
)
_OPTIONS = ("core.autocrlf=false", "core.eol=lf", "http.lowSpeedLimit=1", "http.lowSpeedTime=60")
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


@dataclass(frozen=True)
class GitSource:
    url: str
    ref: str
    moves: bool  # A branch may; a release tag or a commit may not.

    def __str__(self) -> str:
        return f"{shown(self.url)}#{self.ref}"


def git_source(source: str, tag: str | None) -> GitSource | None:
    """Reads `URL`, `URL#REF` or pip's `git+URL@REF`. None if it is not a git URL."""
    url, _, ref = source.partition("#")
    if not _GIT_URL.fullmatch(url):
        return None
    if pinned := re.fullmatch(r"(.*\.git|git\+\w+://[^/]*/[^@]*)@([^@:]+)", url):
        url, ref = pinned.groups()
    ref = ref or tag or "HEAD"
    if not re.fullmatch(r"\w[\w./+-]*", ref):
        raise RefitError(f"What follows {shown(url)} is not a git ref.", "Write URL#BRANCH, or URL#COMMIT.")
    fixed = re.fullmatch(r"[0-9a-f]{40}|v\d+\.\d+\.\d+(-[a-z]+\d+)?", ref)
    return GitSource(re.sub(r"(?i)^git\+", "", url), ref, moves=not fixed)


def run_git(*arguments: str | Path, env: Mapping[str, str] | None = None) -> Finished:
    """Never prompts, and is not led into the repository that we were started in. `env` adds variables."""
    variables = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    options = [word for option in _OPTIONS for word in ("-c", option)]
    return run(["git", *options, *arguments], env={**variables, "GIT_TERMINAL_PROMPT": "0", **(env or {})})


def _git(source: GitSource, *arguments: str | Path) -> str:
    finished = run_git(*arguments)
    if finished.code:
        said = " ".join(finished.stderr.replace(source.url, shown(source.url)).splitlines()[-5:])
        raise RefitError(
            f"Cannot fetch {source}: {said or 'there is no such branch or tag.'}",
            "Check the URL, the tag and your git credentials. URL#REF names a branch or a whole commit id.",
        )
    return finished.stdout


def current_commit(source: GitSource) -> str:
    return _git(source, "ls-remote", "--exit-code", "--", source.url, source.ref)


def export(source: GitSource, scratch: Path) -> Path:
    """Archives one commit with no checkout, so that no hook runs and no password is stored."""
    repository, archive = scratch / "repository", scratch / "tree.tar"
    _git(source, "init", "--quiet", "--bare", repository)
    _git(source, "--git-dir", repository, "fetch", "--quiet", "--depth=1", "--", source.url, source.ref)
    _git(source, "--git-dir", repository, "archive", "--prefix=tree/", "--output", archive, "FETCH_HEAD")
    return archive
