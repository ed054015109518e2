"""Uploads to any index that takes twine's uploads, and reads back what it then holds."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from requests_toolbelt import MultipartEncoder  # type: ignore[import-untyped]
from twine.exceptions import TwineException
from twine.package import PackageFile

from tfrefit.core.console import say, warn
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.files import human_size
from tfrefit.publish.address import OWN_INDEX, PLACEHOLDER, Address, refuse_mixing
from tfrefit.publish.client import Client, Listed
from tfrefit.publish.credentials import client_for_upload
from tfrefit.publish.manifests import shelve_manifest
from tfrefit.publish.release import Release, name_taken
from tfrefit.wheel.identity import names_variant


def _is_there(client: Client, index: str, release: Release, listed: list[Listed]) -> bool:
    namesake = next((wheel for wheel in listed if wheel.filename == release.wheel.name), None)
    if namesake is None:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        sha256 = namesake.sha256 or client.download(namesake.url, Path(scratch, "download.whl"))
    if sha256 != release.sha256:
        raise name_taken(release, index)
    return True


def _create_devpi_index(client: Client, index: str) -> None:
    say(f"Creating the devpi index {index}")
    with client.explaining_failures():
        # With no bases it cannot offer PyPI's TensorFlow, and not being volatile it refuses overwrites.
        response = client.put(index.rstrip("/"), json={"bases": [], "volatile": False})
    if response.status_code != 409:  # Another run has just made it.
        client.check(response, "create the index")


def _form_fields(package: PackageFile) -> Iterator[tuple[str, object]]:
    for name, value in package.metadata_dictionary().items():
        if isinstance(value, dict):
            value = [f"{label}, {url}" for label, url in value.items()]
        if name == "keywords" and isinstance(value, list):
            value = ", ".join(value)
        yield from ((name, item) for item in (value if isinstance(value, (list, tuple)) else [value]) if item)


def _send(client: Client, index: str, release: Release) -> None:
    try:
        package = PackageFile.from_filename(str(release.wheel), None)
    except TwineException as error:
        raise RefitError(f"twine refuses {release.wheel.name}: {error}", "Publish to a directory.") from error
    if package.sha2_digest != release.sha256:
        raise RefitError(f"{release.wheel} changed after its test.", "Test it again, then publish it.")
    say(f"Uploading {release.wheel.name} ({human_size(release.wheel.stat().st_size)})")
    with release.wheel.open("rb") as content, client.explaining_failures():
        # twine sends the file last, and pypiserver then keeps whatever part of it arrived before a kill.
        # With the action last, a request that is cut short asks for nothing.
        file = ("content", (release.wheel.name, content, "application/octet-stream"))
        form = MultipartEncoder(
            [*_form_fields(package), file, ("protocol_version", "1"), (":action", "file_upload")]
        )
        response = client.post(
            index, data=form, headers={"Content-Type": form.content_type}, allow_redirects=False
        )
    # Another run may have sent the same bytes in the meantime.
    if response.status_code in (400, 409) and _is_there(
        client, index, release, _listing(client, index, release)
    ):
        return
    if response.status_code in (404, 405) and PLACEHOLDER in client.address.url:
        raise StepFailed(f"There is no index at {index} to upload to.", OWN_INDEX)
    client.check(response, f"upload {release.wheel.name}")


def _listing(client: Client, index: str, release: Release) -> list[Listed]:
    return client.wheels(index, release.project)


def upload(release: Release, address: Address) -> tuple[str, bool]:
    """Returns the variant's index URL, and whether the wheel is new there."""
    index = address.of_variant(release.variant)
    if (urlsplit(index).hostname or "").split(".")[-2:] == ["pypi", "org"]:
        raise RefitError(
            "PyPI does not take wheels with a local version.", "Publish to an index of your own."
        )
    with client_for_upload(address, index) as client:
        listed = _listing(client, index, release)
        others = (wheel.version for wheel in listed if not names_variant(wheel.version, release.variant))
        refuse_mixing({release.variant, *(version.local for version in others if version.local)}, index)
        new = not _is_there(client, index, release, listed)
        if new:
            if client.is_devpi and PLACEHOLDER in address.url and client.devpi_result(index) is None:
                _create_devpi_index(client, index)
            _send(client, index, release)
            if not _is_there(client, index, release, _listing(client, index, release)):
                warn(f"The upload was accepted, but {client.simple_url(index)} does not list it yet.")
        if client.is_devpi:
            shelve_manifest(client, index, release)
        return client.simple_url(index), new
