"""Results go to stdout and progress to stderr. Users' text is never read as markup."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tfrefit.core.secrets import redact

if TYPE_CHECKING:
    from rich.console import Console


def say(message: str) -> None:
    print(redact(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def result(text: str) -> None:
    print(redact(text), flush=True)


def rich_console(*, stderr: bool) -> Console:
    from rich.console import Console  # Slow to import.

    # In a pipe, keep each row on one line so that paths can be searched for and copied.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(redact(cell) for cell in row))
    console = rich_console(stderr=False)
    with console.capture() as captured:
        console.print(table)
    result("\n".join(line.rstrip() for line in captured.get().splitlines()))
