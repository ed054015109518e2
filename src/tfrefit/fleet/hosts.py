"""The list of machines to collect from: `[user@]host[:port]`, one a line, or as a cluster prints them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv6Address
from itertools import islice
from pathlib import Path

from tfrefit.core.console import say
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
# The likeliest first: beside NODELIST, sinfo's NODES is a count.
_HEADINGS = (
    *("nodelist", "hostlist", "hostname", "hostnames", "nodename", "servername", "computername"),
    *("host", "hosts", "node", "server", "servers", "machine", "machines", "computer", "name", "nodes"),
)
_SPAN = r"[0-9]{1,9}(?:-[0-9]{1,9})?"
_RANGE = re.compile(rf"\[({_SPAN}(?:,{_SPAN})*)\]")
# A spreadsheet's #N/A or #REF! starts no comment.
_NO_HOST = re.compile(r"(^|\s)#(?!N/A\b|[A-Z/0]+[!?]).*|\s(max.)?slots=[0-9]+")
_TOTAL = re.compile(
    r"""[\s,;|"']*(?:(?:grand |sub[ -]?)?totals?|sum|summe|gesamt)(?:[\s,;|"']|:(?![0-9]{1,5}$)|$)""",
    re.IGNORECASE,
)
_MOST_RANGES = 8
_HEADING_LINES = 4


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
    """What is left of a line without its comment and MPI's slots. Nothing, of a table's rule."""
    entry = _NO_HOST.sub("", line.replace("\ufeff", "").replace("\u200b", ""))
    return entry if re.search(r"[^\s,;|=-]", entry) else ""


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.split()
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _heading(line: str) -> tuple[str | None, int | None] | None:
    """Returns a heading's separator and its column of hosts. None if the line is no heading."""
    separator = next((each for each in "\t;|," if each in line.strip(" \t;,")), None)
    whole, *cells = (re.sub(r"[\s_,;\"'-]", "", cell.lower()) for cell in (line, *_cells(line, separator)))
    if whole in _HEADINGS:
        return None, None
    return next(((separator, cells.index(name)) for name in _HEADINGS if name in cells), None)


def _under_heading(lines: list[tuple[int, str]]) -> list[tuple[int, str]] | None:
    """The column of the hosts, if it has a heading. Above that may stand a title, or sinfo's date."""
    headings = []
    for place, (_, line) in enumerate(lines[:_HEADING_LINES]):
        if heading := _heading(_entry(line)):
            headings.append((place, *heading))
        if _host(next(_expanded(_entry(line).strip(" \t,;\"'")))):
            break
    if not headings:
        return None
    # A title like "GPU servers" would pass for a heading of two columns.
    place, separator, column = min(headings, key=lambda each: each[1] is None and each[2] is not None)
    number, rows = lines[place][0], lines[place + 1 :]
    say(f"Line {number} of the host list is taken for a heading. Write a host of that name as ssh://NAME.")
    if column is None:
        return rows
    # Another column may hold a #, as in "Room #2".
    cells = ((number, _cells(line if separator else _entry(line), separator)) for number, line in rows)
    return [(number, row[column]) for number, row in cells if row[column:] and _entry(row[column])]


def _expanded(word: str) -> Iterator[str]:
    """Slurm's gpu[01-04,07]. A range that is none stays as it is, to be refused."""
    match = _RANGE.search(word)
    spans = [(span.split("-")[0], span.split("-")[-1]) for span in match[1].split(",")] if match else []
    if not match or word.count("[") > _MOST_RANGES or any(int(low) > int(high) for low, high in spans):
        yield word
        return
    for low, high in spans:
        for number in range(int(low), int(high) + 1):
            yield from _expanded(f"{word[: match.start()]}{number:0{len(low)}}{word[match.end() :]}")


def _rows(text: str) -> Iterator[tuple[int, str]]:
    """Yields each row with its first line's number. A quoted cell that spans lines becomes a list."""
    lines, start = text.split("\n"), 0
    reader = csv.reader((re.sub(r"[\t;|]", ",", line) for line in lines), skipinitialspace=True, strict=True)
    while start < len(lines):
        try:
            next(reader)
            yield start + 1, ",".join(lines[start : reader.line_num])
        except csv.Error:  # A stray quote must not swallow the hosts below it.
            yield from enumerate(lines[start : reader.line_num], start + 1)
        start = reader.line_num


def _without_totals(rows: list[tuple[int, str]]) -> list[tuple[int, str]]:
    totals = {number for number, row in rows if _TOTAL.match(row)} if rows[1:] else set()
    if totals:
        say(
            f"Line {min(totals)} of the host list is taken for a total. Write a host of that name as ssh://NAME."
        )
    return [(number, row) for number, row in rows if number not in totals]


def _entries(text: str) -> Iterator[tuple[int, str]]:
    lines = [(number, line) for number, line in _rows(text) if _entry(line)]
    # A total's label stands in the first column, or in that of the hosts.
    rows = _without_totals(lines)
    column = _under_heading(rows)
    for number, line in rows if column is None else _without_totals(column):
        line = " ".join(_entry(line).split()).strip(",; ")
        line = line[1:-1].strip() if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" else line
        # In a table with no known heading, what follows a comma may be a room or a GPU, and not a host.
        is_list = column is not None or len(lines) == 1 or _RANGE.search(line)
        for word in re.findall(r"(?:\[[^][]*\]|[^,])+", line) if is_list else [line]:
            yield from ((number, entry) for entry in _expanded(word.strip()))


def read_hosts(path: Path) -> list[Host]:
    """Reads the hosts in the file's order, each once."""
    entries = list(islice(_entries(read_text(path, "host list", limit=SIZE_LIMIT)), HOST_LIMIT + 1))
    if len(entries) > HOST_LIMIT:
        raise RefitError(f"The host list {path} has more than the limit of {HOST_LIMIT} hosts.", "Split it.")
    hosts: dict[tuple[str, str | None, int | None], Host] = {}
    problems = []
    for number, entry in entries:
        if host := _host(entry):
            hosts.setdefault((host.name.lower(), host.user, host.port), host)
        else:
            remedy = (
                "Write one [user@]host[:port] or gpu[01-04] a line, and # before a comment. In a table, "
                "head their column Host. Options go in --ssh-config."
            )
            problems.append(Problem(f"line {number}: {entry[:80]!r} is not a host.", remedy))
    if problems:
        raise Refusal(f"The host list {path} cannot be used:", problems[:_PROBLEMS_SHOWN])
    if not hosts:
        raise RefitError(f"The host list {path} names no host.", "Write one [user@]host[:port] a line.")
    return list(hosts.values())
