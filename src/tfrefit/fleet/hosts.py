"""The list of machines to collect from: `[user@]host[:port]`, one a line."""

from __future__ import annotations

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from pathlib import Path

from tfrefit.core.errors import Problem, RefitError, Refusal
from tfrefit.core.files import MIB, read_text

SIZE_LIMIT = 4 * MIB
HOST_LIMIT = 50_000
_PROBLEMS_SHOWN = 10
# ssh may hand a name to a shell through ProxyCommand, so only characters that mean nothing there get in.
_ENTRY = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@-]{0,99})@)?"
    r"(?:(?P<name>\w[\w.-]{0,199})|\[(?P<bracketed>[0-9a-f:.]{2,45})\]|(?P<bare>(?=.*:.*:)[0-9a-f:.]{2,45}))"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.ASCII | re.IGNORECASE,
)
_HEADINGS = ("host", "hosts", "hostname", "hostnames", "machine", "machines", "name")


@dataclass(frozen=True)
class Host:
    name: str
    user: str | None = None
    port: int | None = None

    def __str__(self) -> str:
        name = f"[{self.name}]" if self.port and ":" in self.name else self.name
        return (f"{self.user}@" if self.user else "") + name + (f":{self.port}" if self.port else "")


def _host(entry: str) -> Host | None:
    match = _ENTRY.fullmatch(entry)
    if not match or (match["port"] and not 0 < int(match["port"]) < 65536):
        return None
    try:
        name = match["name"] or str(IPv6Address(match["bracketed"] or match["bare"]))
    except ValueError:
        return None
    return Host(name, match["user"], int(match["port"]) if match["port"] else None)


def _entry(line: str) -> str:
    """What is left of a line without its comment, and the quotes and separators of a spreadsheet."""
    entry = re.sub(r"(^|\s)#.*", "", line.replace("\ufeff", "").replace("\u200b", ""))
    entry = " ".join(entry.split()).strip(",; ")
    return entry[1:-1].strip() if len(entry) > 1 and entry[0] == entry[-1] and entry[0] in "\"'" else entry


def read_hosts(path: Path) -> list[Host]:
    """In the file's order, each once."""
    lines = read_text(path, "host list", limit=SIZE_LIMIT).split("\n")
    entries = [(number, entry) for number, line in enumerate(lines, 1) if (entry := _entry(line))]
    if len(entries) > HOST_LIMIT:
        raise RefitError(f"The host list {path} has more than the limit of {HOST_LIMIT} hosts.", "Split it.")
    if entries and entries[0][1].lower() in _HEADINGS:
        del entries[0]
    hosts: dict[tuple[str, str | None, int | None], Host] = {}
    problems = []
    for number, entry in entries:
        if host := _host(entry):
            hosts.setdefault((host.name.lower(), host.user, host.port), host)
        else:
            remedy = (
                "Write one [user@]host[:port] a line, and # before a comment. Options go in --ssh-config."
            )
            problems.append(Problem(f"line {number}: {entry[:80]!r} is not a host.", remedy))
    if problems:
        raise Refusal(f"The host list {path} cannot be used:", problems[:_PROBLEMS_SHOWN])
    if not hosts:
        raise RefitError(f"The host list {path} names no host.", "Write one [user@]host[:port] a line.")
    return list(hosts.values())
