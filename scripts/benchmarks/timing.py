"""Times whole commands, and holds a result beside its goal."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TF_REFIT = Path(sys.executable).with_name("tf-refit")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float = 0.0  # Peak resident memory.

    def __float__(self) -> float:
        return self.seconds

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:.0f} MB" if self.megabytes else "")


@dataclass(frozen=True)
class Count:
    number: int
    of: str

    def __float__(self) -> float:
        return float(self.number)

    def __str__(self) -> str:
        return f"{self.number:,} {self.of}"


@dataclass(frozen=True)
class Row:
    ours: str
    our_cost: Cost | Count
    peer: str
    peer_cost: Cost | Count
    goal: str
    met: bool


# A child's peak memory counts that of its parent at the fork, so a small process starts it.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def cost_of(command, *, env=None, cwd=None, codes=(0,)) -> Cost:
    with tempfile.TemporaryFile() as output:
        variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
        measured = [sys.executable, "-IS", "-c", _MEASURE, *command]
        code = subprocess.call(
            measured, env=variables, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        output.seek(0)
        text = output.read().decode(errors="replace")
    if code not in codes:
        raise SystemExit(f"{command} exited with {code}:\n{text[-3000:]}")
    seconds, kilobytes = text.splitlines()[-1].split()
    return Cost(float(seconds), int(kilobytes) / 1000)


def median_of(runs: int, measure: Callable[[], Cost]) -> Cost:
    costs = [measure() for _ in range(runs)]
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
