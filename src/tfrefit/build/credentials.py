"""Hands the remote services' credentials to Bazel, through no command line, rc file or variable."""

from __future__ import annotations

import base64
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfrefit.core import secrets
from tfrefit.core.errors import RefitError
from tfrefit.core.files import remove_tree, write_file

VARIABLES = "TFREFIT_REMOTE_USER and TFREFIT_REMOTE_PASSWORD, or TFREFIT_REMOTE_TOKEN"


def login() -> tuple[str, str] | None:
    """The user and the password, if the environment holds them."""
    user = os.environ.get("TFREFIT_REMOTE_USER", "").strip()
    password = os.environ.get("TFREFIT_REMOTE_PASSWORD", "").rstrip("\r\n")
    secrets.remember(password)
    if bool(user) != bool(password):
        raise RefitError("Only one of TFREFIT_REMOTE_USER and TFREFIT_REMOTE_PASSWORD is set.", "Set both.")
    if ":" in user or not user.isprintable():
        raise RefitError("TFREFIT_REMOTE_USER holds a colon or a control character.", "Give the name alone.")
    return (user, password) if user else None


def authorization() -> str | None:
    """The value of the Authorization header, if the environment holds credentials."""
    if token := os.environ.get("TFREFIT_REMOTE_TOKEN", "").strip():
        secrets.remember(token)
        if not (token.isascii() and token.isprintable()):
            raise RefitError(
                "TFREFIT_REMOTE_TOKEN holds a line break or another character that no token has.",
                "Set it to the token alone.",
            )
        return f"Bearer {token}"
    if not (given := login()):
        return None
    encoded = base64.b64encode(os.fsencode(":".join(given))).decode()
    secrets.remember(encoded)
    return f"Basic {encoded}"


@contextmanager
def credential_helper(folder: Path, header: str) -> Iterator[Path]:
    """A program that, for the length of this block, answers Bazel with that Authorization header."""
    answer = json.dumps({"headers": {"Authorization": [header]}})
    remove_tree(folder)
    folder.mkdir(mode=0o700, parents=True)
    try:
        if sys.platform == "linux":
            # A file without a name, so that not even a kill leaves the secret behind.
            with tempfile.TemporaryFile("w", dir=folder) as nameless:
                print(answer, file=nameless, flush=True)
                script = f"#!/bin/sh\nexec cat /proc/{os.getpid()}/fd/{nameless.fileno()}\n"
                write_file(folder / "helper", script, executable=True)
                yield folder / "helper"
        else:
            write_file(folder / "answer.json", answer)
            write_file(folder / "helper.cmd", '@type "%~dp0answer.json"\r\n')
            yield folder / "helper.cmd"
    finally:
        remove_tree(folder)
