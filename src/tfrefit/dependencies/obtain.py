"""Gets a pin's content from wherever it can be had. Only the pinned bytes count."""

from __future__ import annotations

import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.data import load_table
from tfrefit.core.errors import Problem, RefitError
from tfrefit.core.files import atomic_file, make_directory, sha256_of
from tfrefit.core.stamps import remembered_sha256
from tfrefit.dependencies.git_mirrors import archives, holders, origin_of
from tfrefit.dependencies.model import Pin, Supply
from tfrefit.dependencies.store import Store
from tfrefit.source.addresses import shown
from tfrefit.source.download import download


@dataclass(frozen=True)
class _Table:
    mirrors: tuple[str, ...]
    mirrored_hosts: tuple[str, ...]
    declared_elsewhere: str


def dependency_table() -> _Table:
    return load_table("dependencies", _Table)


def with_mirrors(addresses: Iterable[str]) -> list[str]:
    """The tree's own addresses first. A mirror is never told of an address that may be a private one."""
    table, own = dependency_table(), list(addresses)
    any_mirror = "|".join(re.escape(mirror.partition("://")[2]) for mirror in table.mirrors)
    originals = [re.sub(rf"^\w+://({any_mirror}|mirror\.tensorflow\.org/)?", "", address) for address in own]
    public = [each for each in originals if f".{each.partition('/')[0]}".endswith(table.mirrored_hosts)]
    return list(dict.fromkeys([*own, *(mirror + each for each in public for mirror in table.mirrors)]))


def files_by_hash(distdirs: Iterable[str]) -> dict[Path, str]:
    files = (file for folder in distdirs for file in sorted(Path(folder).rglob("*")) if file.is_file())
    return {file: remembered_sha256(file) for file in files}


class Supplier:
    def __init__(self, store: Store, supply: Supply, *, online: bool) -> None:
        self._store, self._mirrors, self._online = store, supply.git_mirrors, online
        self._offered = files_by_hash(supply.distdirs)

    def wrong_namesakes(self, pin: Pin) -> list[str]:
        names = {posixpath.basename(address) for address in pin.addresses}
        return [
            f"{file} has the right name and other bytes (sha256 {sha256})."
            for file, sha256 in self._offered.items()
            if file.name in names and pin.sha256 not in (None, sha256)
        ]

    def offers(self, pin: Pin) -> Path | None:
        return next((file for file, sha256 in self._offered.items() if sha256 == pin.sha256), None)

    def may_have(self, pin: Pin) -> bool:
        """Whether a distdir or a git mirror seems to hold it."""
        return bool(self._store.slot(pin) and (self.offers(pin) or next(self._holders(pin, []), None)))

    def obtain(self, pin: Pin) -> str | Problem:
        """Says where the content came from, or else what was tried."""
        slot, tried = self._store.slot(pin), self.wrong_namesakes(pin)
        if slot is None or pin.kind == "path":
            return _unobtainable(pin, [])
        if file := self.offers(pin):
            download(str(file), slot, sha256=pin.sha256, quiet=True)
            return str(file)
        if holder := self._from_git(pin, slot, tried):
            return f"git, {shown(holder)}"
        for address in with_mirrors(pin.addresses) if self._online and pin.sha256 else ():
            try:
                download(address, slot, sha256=pin.sha256, quiet=True)
            except RefitError as error:
                tried.append(error.cause)
            else:
                return shown(address)
        return _unobtainable(pin, tried)

    def _holders(self, pin: Pin, tried: list[str]) -> Iterator[str]:
        origin = origin_of(pin)
        for mirror in self._mirrors if origin else ():
            assert origin
            if not (found := holders(mirror, origin)):
                tried.append(f"No clone in {mirror} holds {origin.ref} of {origin.owner}/{origin.repo}.")
            yield from found
        if pin.kind == "git" and self._online:
            yield pin.addresses[0]

    def _from_git(self, pin: Pin, slot: Path, tried: list[str]) -> str | None:
        origin = origin_of(pin)
        for holder in self._holders(pin, tried):
            assert origin
            with tempfile.TemporaryDirectory(dir=make_directory(self._store.cache)) as scratch:
                try:
                    for archive in archives(holder, origin, Path(scratch)):
                        if not pin.sha256 or sha256_of(archive) == pin.sha256:
                            with atomic_file(slot) as draft:
                                shutil.move(archive, draft)
                            return holder
                    tried.append(f"The archive made from {shown(holder)} has other bytes.")
                except RefitError as error:
                    tried.append(f"{shown(holder)}: {error.cause}")
        return None


def _unobtainable(pin: Pin, tried: list[str]) -> Problem:
    replace = f"--replace {pin.name}=PATH"
    if pin.kind == "path":
        cause = (
            f"{pin.name} is expected in {pin.addresses[0]}, outside the source, and the build uses a copy."
        )
        return Problem(cause, f"Configure with {replace}.")
    wanted = f"sha256 {pin.sha256}" if pin.sha256 else pin.revision or "no pinned hash"
    ways = ["--distdir DIR that holds the file"] if pin.sha256 else []
    if origin_of(pin):
        ways.append("--git-mirror DIR that holds a clone")
    lines = tried or [shown(address) for address in pin.addresses]
    return Problem(
        f"{pin.name} ({wanted}):" + "".join(f"\n    {line}" for line in lines),
        f"Configure with {', or with '.join([*ways, replace])}.",
    )
