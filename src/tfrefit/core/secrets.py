"""Keeps credentials out of everything that is printed or stored."""

from __future__ import annotations

import re

MASK = "***"
# A password may hold a slash; a port and a path look the same, but start with digits.
_URL_USER = re.compile(r"(?<=://)(?:[^/\s]+|[^/\s:]+:(?!\d+/)\S{1,256})@")
_URL_TOKEN = re.compile(
    r"(?i)([?&][\w-]*(?:auth|token|key|signature|sig|secret|password|credential)=)[^&\s]+"
)
_known: set[str] = set()


def remember(secret: str) -> None:
    """From now on `redact` masks this text too."""
    if len(secret) >= 4:  # Masking a shorter one would garble the output and give the secret away.
        _known.add(secret)


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    if "://" not in text:
        return text
    return _URL_TOKEN.sub(rf"\1{MASK}", _URL_USER.sub(f"{MASK}@", text))
