"""Downloads that resume, check their hash, and are whole or absent."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfrefit.core.errors import RefitError
from tfrefit.core.files import human_size, locked, remove_tree, sha256_of
from tfrefit.source import limits
from tfrefit.source.addresses import NotFound, local_path, shown

if TYPE_CHECKING:
    from requests import Session

_WEB_PAGE = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--|meta|script|title)")


class WrongHash(RefitError):
    """The file arrived, and is not the expected one."""


def _copy(origin: Path, partial: Path, limit: int) -> None:
    if not origin.is_file():
        raise NotFound(f"There is no file {origin}.", "Check the path.")
    if origin.stat().st_size > limit:
        raise limits.past_limit(origin, human_size(limit))
    shutil.copyfile(origin, partial)


def _receive(
    url: str, partial: Path, sha256: str | None, limit: int, quiet: bool, session: Session | None
) -> str:
    resumed = False
    if origin := local_path(url):
        _copy(origin, partial, limit)
    else:
        from tfrefit.source.transfer import Transfer  # requests is slow to import.

        resumed = Transfer(url, partial, limit, quiet, session).complete(hash_is_known=sha256 is not None)
    with partial.open("rb+") as received:
        head = received.read(512)
        os.fsync(received.fileno())
    actual = sha256_of(partial)
    if actual == sha256 or (sha256 is None and not _WEB_PAGE.match(head)):
        return actual
    partial.unlink()
    if _WEB_PAGE.match(head):
        raise RefitError(
            f"{shown(url)} gave a web page in place of the file.",
            "Open it in a browser: a proxy or a login page may be in the way.",
        )
    if resumed:  # The part kept from before may be what is wrong.
        return _receive(url, partial, sha256, limit, quiet, session)
    raise WrongHash(
        f"{shown(url)} has the sha256 {actual}, and {sha256} was expected.",
        "Try another mirror: this one's file is damaged or was replaced.",
    )


def download(
    urls: str | Sequence[str],
    target: Path,
    *,
    sha256: str | None = None,
    limit: int = limits.DOWNLOAD_BYTES,
    quiet: bool = False,
    session: Session | None = None,
) -> str:
    """Fetches the first address that works and returns the file's sha256. Paths count as addresses.

    Several threads may download at once if they are `quiet`, which shows no progress.
    A `session` brings its own credentials and certificates.
    """
    sha256 = sha256 and sha256.lower()
    failures: list[RefitError] = []
    with locked(target):
        if sha256 and target.is_file() and sha256_of(target) == sha256:
            return sha256
        for url in [urls] if isinstance(urls, str) else urls:
            # A copy that was cut short must not be resumed as a download.
            partial = target.with_name(f".{target.name}.{'copy' if local_path(url) else 'partial'}")
            try:
                actual = _receive(url, partial, sha256, limit, quiet, session)
            except RefitError as error:
                failures.append(error)
            else:
                remove_tree(target)
                partial.replace(target)
                return actual
    # A missing file is the least telling failure, and holds only if every address agrees.
    telling = next((error for error in failures if not isinstance(error, NotFound)), failures[0])
    raise type(telling)("\n".join(error.cause for error in failures), telling.next_step)
