"""Finds an index's credentials where twine's users keep them. Never prompts."""

from __future__ import annotations

import configparser
import os
from contextlib import suppress

from twine import auth, exceptions, utils

from tfrefit.core.errors import RefitError
from tfrefit.core.secrets import remember
from tfrefit.publish.address import Address
from tfrefit.publish.client import Client


def _pypirc_section(index: str) -> utils.RepositoryConfig:
    """The section whose repository is this index or lies closest above it: one can serve all variants."""
    try:
        sections = utils.get_config(utils.DEFAULT_CONFIG_FILE).values()
    except (configparser.Error, exceptions.TwineException):
        # The parser's message quotes the line, which may be the password.
        raise RefitError(
            "~/.pypirc cannot be read as an INI file.", "Mend it, or move it and set TWINE_PASSWORD."
        ) from None
    urls = {(section.get("repository") or "").rstrip("/") + "/": section for section in sections}
    above = [url for url in urls if index.startswith(url)]
    return urls[max(above, key=len)] if above else {"repository": index}


def client_for_upload(address: Address, index: str) -> Client:
    """Credentials come from the URL, then TWINE_* variables, then ~/.pypirc, then the keyring."""
    section = _pypirc_section(index)
    given = auth.CredentialInput(
        address.username or os.environ.get("TWINE_USERNAME") or None,
        address.password or os.environ.get("TWINE_PASSWORD") or None,
    )
    resolver, client = auth.Private(section, given), Client(address)
    with suppress(exceptions.NonInteractive):  # The index may need none.
        client.login = (resolver.username or "", resolver.password or "")
        remember(client.login[1])
    client.verify = os.environ.get("TWINE_CERT") or section.get("ca_cert") or True
    client.cert = section.get("client_cert")
    return client
