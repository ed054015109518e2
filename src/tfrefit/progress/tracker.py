"""Follows a running Bazel: --subcommands says when a step starts, and its output shows when it has ended."""

from __future__ import annotations

import posixpath
import re
import stat
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfrefit.core.files import MIB
from tfrefit.progress.estimate import Outlook, expected, outlook_of
from tfrefit.progress.graph import plain_label
from tfrefit.progress.steps import Step, table

_START = re.compile(r"SUBCOMMAND: # (\S+) .*?\[action '(.*?)'[,\]]")
_EVENT = re.compile(r"(INFO|WARNING|ERROR|DEBUG|FAILED|FATAL): |\[[\d,]+ / [\d,]+\] ")
_AFTERWORD = re.compile(r"# (Configuration|Execution platform|Runner): ")
# A step that ends in this share of its usual time, and in under a second, came from a cache.
_CACHED_SHARE = 0.1
_RECENT_STEPS = 200


@dataclass(frozen=True)
class Made:
    key: str
    seconds: float | None  # None if a cache had it.


class Commands:
    """Tells the commands that --subcommands prints, which would swell a log a hundredfold, from the rest."""

    def __init__(self) -> None:
        self._is_inside = self._is_quoted = False

    def holds(self, line: str) -> bool:
        if line.startswith("SUBCOMMAND: "):
            self._is_inside, self._is_quoted = True, False
            return True
        if not self._is_inside or (not self._is_quoted and _EVENT.match(line)):
            self._is_inside = False
            return bool(_AFTERWORD.match(line))
        # Except on Windows, a command is in brackets and quoted for a shell.
        self._is_quoted ^= not line.startswith("  SET ") and line.replace("'\\''", "").count("'") % 2 == 1
        self._is_inside = self._is_quoted or not line.endswith(")")
        return True


class Tracker:
    """Times are those of one steady clock. `made` is what earlier runs recorded, by output."""

    def __init__(self, steps: Sequence[Step], made: Mapping[str, Made], root: Path, jobs: int) -> None:
        self.steps = steps
        self.running: dict[Step, float] = {}
        self.made = {step.output: made[step.output] for step in steps if step.output in made}
        self._root = root
        self._jobs = jobs
        self._sizes: dict[str, int] = {}  # Of the steps that are done.
        self._by_label: defaultdict[str, list[Step]] = defaultdict(list)
        self._from_cache: deque[bool] = deque(maxlen=_RECENT_STEPS)
        self._namesakes: list[Step] = []  # Of the step that started last, if it has any.
        self._rivals: dict[Step, list[Step]] = {}  # What each running step may really be.
        self._busy = self._elapsed = 0.0
        self._last: float | None = None
        self._seconds: dict[str, float] | None = None
        for step in steps:
            self._by_label[step.label].append(step)
        self.look_at_all()

    def _is_current(self, step: Step) -> bool:
        return step.output not in self.made or self.made[step.output].key == step.key

    def _size_of(self, step: Step) -> int | None:
        try:
            found = (self._root / step.output).stat()
        except OSError:
            return None
        # A program opens its output before it has anything to write. Bazel makes a finished one read-only.
        is_open = found.st_mode & stat.S_IWUSR and (not found.st_size or stat.S_ISDIR(found.st_mode))
        return None if is_open else found.st_size

    def look_at_all(self) -> None:
        sizes = ((step, self._size_of(step)) for step in self.steps if self._is_current(step))
        self._sizes = {step.output: size for step, size in sizes if size is not None}

    def is_done(self, step: Step) -> bool:
        return step.output in self._sizes

    def _is_known(self, step: Step) -> bool:
        return step in self.running or self.is_done(step)

    def _steps_in(self, label: str, message: str) -> list[Step]:
        """Those that a line of --subcommands may mean, the likeliest first."""
        named = {posixpath.basename(word) for word in message.split()}
        idle = [step for step in self._by_label[plain_label(label)] if step not in self.running]
        likely = [step for step in idle if step.file in named] or [step for step in idle if not step.source]
        paths, for_tool = tuple(word for word in message.split() if "/" in word), "[for " in message
        return sorted(
            likely, key=lambda s: (not s.name.endswith(paths), s.is_for_tool != for_tool, self.is_done(s))
        )

    def _correct(self, guess: Step, meant: Step) -> None:
        if meant != guess and guess in self.running:
            self.start(meant, self._end(guess))
            if self._is_current(guess) and (size := self._size_of(guess)) is not None:
                self._sizes[guess.output] = size

    def note(self, line: str, now: float) -> list[Step]:
        """Returns the steps that this line says have failed."""
        if started := _START.match(line):
            self.look(now)
            steps = self._steps_in(*started.groups())
            self._namesakes = steps if len(steps) > 1 else []
            if steps:
                self.start(steps[0], now)
                self._rivals[steps[0]] = [step for step in steps[1:] if self._size_of(step) is None]
        elif meant := next((step for step in self._namesakes if step.output in line), None):
            self._correct(self._namesakes[0], meant)  # The command that follows names its output.
            self._rivals.pop(meant, None)
            self._namesakes = []
        if not line.startswith("ERROR: "):
            return []
        # An old Bazel names the output without bazel-out/CONFIGURATION/bin, or else only the rule.
        named = [step for step in self.running if step.name in line or step.output.split("/", 3)[-1] in line]
        of_rule = [step for step in self.running if re.search(f"{re.escape(step.label)}[' )]", line)]
        # A newer one names a dependency's file without external/NAME.
        failed = named or sorted(of_rule, key=lambda step: f"{step.file} " not in line)[:1]
        for step in failed:
            self._end(step)
        return failed

    def start(self, step: Step, now: float) -> None:
        self._pass_time(now)
        self._sizes.pop(step.output, None)
        self.running[step] = now

    def _end(self, step: Step) -> float:
        """Returns when it started."""
        self._rivals.pop(step, None)
        return self.running.pop(step)

    def finish(self, step: Step, size: int, now: float) -> None:
        self._pass_time(now)
        seconds = now - self._end(step)
        is_cached = seconds < min(1, _CACHED_SHARE * step.kind.seconds)
        if step.source:
            self._from_cache.append(is_cached)
        self.made[step.output] = Made(step.key, None if is_cached else round(seconds, 2))
        self._sizes[step.output], self._seconds = size, None

    def _pass_time(self, now: float) -> None:
        now = max(now, self._last or now)
        if self._last is not None:
            self._elapsed += now - self._last
            self._busy += (now - self._last) * len(self.running)
        self._last = now

    def look(self, now: float) -> None:
        for step in list(self.running):
            # Some commands, such as protoc's, do not name their output. It shows which step it was.
            rivals = [each for each in self._rivals.get(step, ()) if not self._is_known(each)]
            for each in (step, *rivals):
                if (size := self._size_of(each)) is not None:
                    self._correct(step, each)
                    self.finish(each, size, now)
                    break

    def stop(self, now: float) -> None:
        """Bazel has ended."""
        self.look(now)
        self.running.clear()
        self._rivals.clear()
        self._last = None

    def timings(self) -> dict[Step, float]:
        timed = ((step, self.made.get(step.output)) for step in self.steps if self._is_current(step))
        return {step: made.seconds for step, made in timed if made and made.seconds is not None}

    def outlook(self, now: float, steps: Sequence[Step] | None = None) -> Outlook:
        if self._seconds is None:
            measured = {step.output: seconds for step, seconds in self.timings().items()}
            self._seconds = expected(self.steps, measured, lambda step: step.kind.seconds)
        # The first minutes are taken to have used every job.
        at_once = (self._busy + 300 * self._jobs) / (self._elapsed + 300)
        running_for = {step.output: now - since for step, since in self.running.items()}
        outlook = outlook_of(steps or self.steps, self._seconds, self.is_done, running_for, at_once=at_once)
        cached = sum(self._from_cache) / _RECENT_STEPS
        return replace(outlook, seconds_left=outlook.seconds_left * (1 - cached))

    def bytes_to_come(self) -> float:
        sizes = expected(self.steps, self._sizes, lambda step: step.kind.megabytes * MIB)
        return table().disk_factor * sum(sizes[step.output] for step in self.steps if not self.is_done(step))
