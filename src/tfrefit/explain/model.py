"""What a log says went wrong."""

from __future__ import annotations

from dataclasses import dataclass

UNRECOGNISED = "unrecognised"


@dataclass(frozen=True)
class Sighting:
    """A known failure, at the first line that shows it."""

    kind: str
    stage: str
    cause: str
    fix: str
    line_number: int
    line: str
    is_warning: bool


@dataclass(frozen=True)
class Explanation:
    recognised: bool
    kind: str
    stage: str | None
    cause: str
    fix: str
    lines: tuple[str, ...]  # The evidence; where nothing was recognised, the likeliest lines.
    line_numbers: tuple[int, ...]
    also: tuple[Sighting, ...] = ()  # Later failures and telling warnings, which are not the cause.
    format: int = 1

    def __str__(self) -> str:
        cause = f"cause: {self.cause} [{self.kind}]" if self.recognised else self.cause
        evidence = [f"  line {n}: {line}" for n, line in zip(self.line_numbers, self.lines, strict=True)]
        others = [
            f"also, {'a warning ' * seen.is_warning}at line {seen.line_number}: {seen.cause}"
            for seen in self.also
        ]
        return "\n".join([cause, *evidence, f"{'fix' if self.recognised else 'next'}: {self.fix}", *others])
