"""Shows how far Bazel is: a live bar on a terminal, an occasional line elsewhere."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfrefit.core.console import rich_console, say

_ACTIONS = re.compile(r"\[([\d,]+) / ([\d,]+)\] (.*)")
_PHASES = ("Loading:", "Analyzing:", "Fetching ")
_SECONDS_BETWEEN_LINES = 30


@contextmanager
def _live_bar() -> Iterator[Callable[[str], None]]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    activity = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), activity)
    with Progress(*columns, console=rich_console(stderr=True), transient=True) as progress:
        bar = progress.add_task("Starting Bazel", total=None)

        def show(line: str) -> None:
            room = max(progress.console.width - 48, 10)
            if match := _ACTIONS.match(line):
                done, total = (int(number.replace(",", "")) for number in match.group(1, 2))
                progress.update(bar, completed=done, total=total, description=match[3][:room])
            elif line.startswith(_PHASES):
                progress.update(bar, description=line[:room])

        yield show


@contextmanager
def bazel_progress() -> Iterator[Callable[[str], None]]:
    """Yields a function to call with each line of Bazel's output."""
    if sys.stderr.isatty():
        with _live_bar() as show:
            yield show
        return
    last_shown = time.monotonic()

    def show_now_and_then(line: str) -> None:
        nonlocal last_shown
        due = time.monotonic() - last_shown > _SECONDS_BETWEEN_LINES
        if due and (_ACTIONS.match(line) or line.startswith(_PHASES)):
            last_shown = time.monotonic()
            say(f"  {line}")

    yield show_now_and_then
