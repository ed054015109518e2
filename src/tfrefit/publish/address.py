"""Where indexes are, as people write it: a directory, a URL, or a URL with {variant} in it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from tfrefit.core.errors import RefitError
from tfrefit.core.secrets import remember

PLACEHOLDER = "{variant}"
OWN_INDEX = (
    f"Give each variant an index of its own: put {PLACEHOLDER} in the URL (devpi, or pypiserver behind "
    "scripts/pypiserver-variants), run a pypiserver for each, or publish to a directory."
)
_EXAMPLE = "Give a directory, or a URL like https://devpi.example.org/lab/{variant}."


@dataclass(frozen=True)
class Address:
    url: str  # Ends with "/", and holds neither credentials nor the simple API's own path.
    directory: Path | None = None
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    def of_variant(self, variant: str) -> str:
        return self.url.replace(PLACEHOLDER, variant)


def refuse_mixing(variants: set[str], index: str) -> None:
    if len(variants) > 1:
        raise RefitError(
            f"{index} would hold the variants {' and '.join(sorted(variants))}, "
            "and pip would give every machine whichever sorts highest.",
            OWN_INDEX,
        )


def path_of(file_url: str) -> Path:
    parts = urlsplit(file_url)
    share = f"//{parts.netloc}" if parts.netloc not in ("", "localhost") else ""
    return Path(url2pathname(share + parts.path))


def _directory(path: Path) -> Address:
    if path.name == PLACEHOLDER:
        path = path.parent
    if PLACEHOLDER in str(path):
        raise RefitError(
            f"{path} has {PLACEHOLDER} before its end.",
            "Leave it out: each variant gets a subdirectory anyway.",
        )
    path = path.expanduser().resolve()
    return Address(path.as_uri().rstrip("/") + "/", path)


def parse_address(text: str) -> Address:
    text = re.sub(r"(?i)(\{|%7B)variant(\}|%7D)", PLACEHOLDER, text.strip())
    if text.lower().startswith("file:"):
        return _directory(path_of(text))
    if "://" not in text:
        # Taking these for directories would report success and leave the real index empty.
        if not text or re.match(r"(?i)https?:|[\w.-]+:\d+(/|$)|[^/\\]+:[^/\\]*@", text):
            raise RefitError("The index is neither a directory nor a whole http(s) URL.", _EXAMPLE)
        return _directory(Path(text))
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or re.search(r"\s", text):
        # The text stays out of the message: a password with a "/" or a "#" in it ends up here.
        raise RefitError(
            "The index's URL is not of the form http(s)://host[:port]/path.",
            f"{_EXAMPLE} Put credentials in TWINE_USERNAME and TWINE_PASSWORD.",
        )
    host = parts.netloc.rpartition("@")[2]
    if re.search(r"[{}]", host + parts.path.replace(PLACEHOLDER, "", 1)):
        raise RefitError(f"The URL may hold one placeholder, {PLACEHOLDER}, and only in its path.", _EXAMPLE)
    username, password = (unquote(part) if part else None for part in (parts.username, parts.password))
    remember(password or "")
    path = re.sub(r"/(\+|%2[bB])?simple$", "", parts.path.rstrip("/"))
    return Address(f"{parts.scheme}://{host}{path}/", None, username, password)
