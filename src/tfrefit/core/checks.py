"""The outcome of a check. One that could not run is never counted as passed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from tfrefit.core.console import print_table


class Status(Enum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str = ""
    seconds: float = 0.0
    needs_gpu: bool = False


def failures(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.status is Status.FAILED]


def print_checks(checks: Iterable[Check]) -> None:
    print_table(["check", "result", "detail"], [(c.name, c.status.value, c.detail) for c in checks])
