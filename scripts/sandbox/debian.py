"""Upstream source archives from a Debian mirror, for machines that cannot reach GitHub."""

import lzma
import os
import re
from functools import cache
from pathlib import Path

import requests

from sandbox.store import part
from tfrefit.core.errors import RefitError
from tfrefit.core.files import sha256_of
from tfrefit.core.process import run_or_fail

MIRROR = os.environ.get("TFREFIT_DEBIAN_MIRROR", "https://deb.debian.org/debian")


def _get(path: str) -> bytes:
    try:
        response = requests.get(f"{MIRROR}/{path}", timeout=180)
        response.raise_for_status()
    except requests.RequestException as error:
        raise RefitError(f"Cannot download {path}: {error}", "Set TFREFIT_DEBIAN_MIRROR.") from error
    return response.content


def _download(package: str, file: str, sha256: str, directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    archive = directory / file
    archive.write_bytes(_get(f"pool/main/{package[0]}/{package}/{file}"))
    if sha256_of(archive) != sha256:
        raise RefitError(f"{file} does not have the sha256 {sha256}.", "Try another TFREFIT_DEBIAN_MIRROR.")
    return archive


@cache
def _index(suite: str) -> str:
    return lzma.decompress(_get(f"dists/{suite}/main/source/Sources.xz")).decode()


def debian_source(package: str, file: str, sha256: str, size: str) -> Path:
    return (
        part(f"debian-{package}", lambda directory: _download(package, file, sha256, directory), size) / file
    )


def debian_trees(name: str, **trees: tuple[str, str]) -> Path:
    """Unpacks each (suite, source package) into a directory named after its keyword."""

    def fill(directory: Path) -> None:
        for tree, (suite, package) in trees.items():
            listed = re.findall(rf"^ (\w{{64}}) \d+ ({package}_\S+\.orig\.tar\.\w+)$", _index(suite), re.M)
            if not listed:
                raise RefitError(f"Debian {suite} no longer has {package}.", "Set TFREFIT_RULES.")
            sha256, file = listed[-1]
            archive = _download(package, file, sha256, directory / tree)
            command = ["tar", "-xf", archive, "-C", directory / tree, "--strip-components=1"]
            run_or_fail(command, f"unpack {file}", "Check the free disk space.")
            archive.unlink()

    return part(name, fill, "20 MB")
