"""Upstream source archives from a Debian mirror, for machines that cannot reach GitHub."""

import os
from pathlib import Path

from sandbox.store import part
from tfrefit.source.download import download

MIRROR = os.environ.get("TFREFIT_DEBIAN_MIRROR", "https://deb.debian.org/debian")


def debian_source(package: str, file: str, sha256: str, size: str = "") -> Path:
    url = f"{MIRROR}/pool/main/{package[0]}/{package}/{file}"
    return (
        part(f"debian-{package}", lambda folder: download([url], folder / file, sha256=sha256), size) / file
    )
