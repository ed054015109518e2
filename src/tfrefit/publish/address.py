"""Where indexes are, as people write it: a directory, a URL, or a URL with {variant} in it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tfrefit.core.console import warn
from tfrefit.core.errors import RefitError
from tfrefit.core.home import real_path, typed_path
from tfrefit.core.secrets import split_credentials

PLACEHOLDER = "{variant}"
OWN_INDEX = (
    f"Give each variant an index of its own: put {PLACEHOLDER} in the URL (devpi, or pypiserver behind "
    "scripts/pypiserver-variants), run a pypiserver for each, or publish to a directory."
)
_EXAMPLE = "Give a directory, or a URL like https://devpi.example.org/lab/{variant}."
_DOMAINS = ("com", "org", "net", "edu", "gov", "dev", "local", "localdomain", "lan", "internal", "corp")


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


def _directory(given: str | Path) -> Address:
    path = typed_path(given)
    if path.name == PLACEHOLDER:
        path = path.parent
    if PLACEHOLDER in str(path):
        raise RefitError(
            f"{path} has {PLACEHOLDER} before its end.",
            "Leave it out: each variant gets a subdirectory anyway.",
        )
    path = real_path(path)
    return Address(path.as_uri().rstrip("/") + "/", path)


def _is_host_name(word: str) -> bool:
    """Folders have dots too (wheels.d, tf-2.14), so the ending must be a domain's, or the name long."""
    labels = word.lower().split(".")
    if not all(re.fullmatch(r"[a-z0-9-]+", label) for label in labels):
        return False
    if all(label.isdigit() for label in labels):
        return len(labels) == 4
    if len(labels) == 1:
        return labels == ["localhost"]
    last = labels[-1]
    return last.isalpha() and (
        len(last) == 2 or last in _DOMAINS or (len(labels) > 2 and not labels[-2][0].isdigit())
    )


def _refuse_address(text: str) -> None:
    """Taking one for a directory would report success and leave the real index empty."""
    first = re.split(r"[/\\]", text)[0]
    windows_path = re.match(r"[A-Za-z]:(?:[/\\]|$)|[/\\]{2}", text)
    if windows_path and os.name != "nt" and not (text.startswith("//") and Path(text).parent.is_dir()):
        raise RefitError(
            f"{text} is a Windows drive or share.", "Give the directory where it is mounted here."
        )
    # The text stays out of these two messages, since it may hold a password.
    if not text or re.match(r"(?i)https?:|([\w.-]+|\[.*\]):\d+(/|$)|[^/\\]{2,}?:[^/\\]*@", text):
        raise RefitError("The index is neither a directory nor a whole http(s) URL.", _EXAMPLE)
    if not re.match(r"[A-Za-z]:", text) and (":" in first or ("@" in first and not os.path.isdir(first))):
        raise RefitError(
            "The index is written as for scp, and tf-refit does not reach an index through ssh.",
            "Give the index's http(s):// URL, or a directory here that you then copy with rsync. "
            "For a directory of this very name, put ./ before it.",
        )
    if _is_host_name(first):
        remedy = f"Write https://{text} for a server, or ./{text} for a directory."
        if not os.path.isdir(text.removesuffix(PLACEHOLDER)):
            raise RefitError(f"{text} looks like a server's address without its https://.", remedy)
        warn(f"{text} is taken for the directory of that name here. {remedy}")


def parse_address(text: str) -> Address:
    text = re.sub(r"(?i)(\{|%7B)variant(\}|%7D)", PLACEHOLDER, text.strip())
    if text.lower().startswith("file:"):
        return _directory(path_of(text))
    if "://" not in text:
        _refuse_address(text)
        return _directory(text)
    url, username, password = split_credentials(text)
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or re.search(r"\s", url):
        # The text stays out of the message: a password that is not written as one ends up here.
        raise RefitError(
            "The index's URL is not of the form http(s)://host[:port]/path.",
            f"{_EXAMPLE} Put credentials in TWINE_USERNAME and TWINE_PASSWORD.",
        )
    if re.search(r"[{}]", parts.netloc + parts.path.replace(PLACEHOLDER, "", 1)):
        raise RefitError(f"The URL may hold one placeholder, {PLACEHOLDER}, and only in its path.", _EXAMPLE)
    path = re.sub(r"/(\+|%2[bB])?simple$", "", parts.path.rstrip("/"))
    return Address(f"{parts.scheme}://{parts.netloc}{path}/", None, username, password)
