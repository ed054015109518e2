"""Finds the first real error of a log in the catalogue, or says that it is not there."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from tfrefit.core.errors import RefitError
from tfrefit.core.secrets import redact
from tfrefit.explain.catalogue import Sign, catalogue, signs_in
from tfrefit.explain.lines import Line, Severity, decoded, fold_case, lines_with, severity_of

UNRECOGNISED = "unrecognised"
_BATCH = 256  # Lines.
_LIKELIEST = 8
_SHOWN = 400
_SUCCESS = "build completed successfully"
_FAILED_ACTION = re.compile(r"error: \S+:\d+:\d+: .{0,500} failed(?::| \()")
_COMPILER_ERROR = re.compile(r"\.\w{1,4}(?::\d+:\d+|:\d+|\(\d+\)) ?: (?:fatal )?error\b")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\ufeff]")
_CURLY_QUOTES = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}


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


def _tidy(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = _UNPRINTABLE.sub("", text).translate(_CURLY_QUOTES)
    return " ".join(text.split())


def _excerpt(text: str, match_end: int = 0) -> str:
    # Redacted first: a cut could part a password from the URL that marks it as one.
    end = max(_SHOWN, len(redact(text[:match_end])) + _SHOWN // 4)
    text = redact(text)
    return "... " * (end > _SHOWN) + text[end - _SHOWN : end] + " ..." * (end < len(text))


def _sighting(sign: Sign, match: re.Match[str], text: str, number: int) -> Sighting:
    named = {name: redact(text[slice(*match.span(name))]) for name in match.groupdict()}
    failure = sign.failure
    cause, fix = failure.cause.format_map(named), failure.fix.format_map(named)
    shown = _excerpt(text, match.end())
    return Sighting(failure.kind, failure.stage, cause, fix, number, shown, sign.is_warning)


@dataclass
class _Reading:
    """What the lines so far have shown. Its size does not grow with the log."""

    sightings: dict[tuple[str, bool], Sighting] = field(default_factory=dict)
    unknown_errors: dict[str, int] = field(default_factory=dict)
    compiler_failed: bool = False
    # Where a second action fails after an unknown compiler error: nothing from here on caused that one.
    too_late: int | None = None

    def could_learn_from(self, folded: str, signs: Sequence[Sign]) -> bool:
        """Whether a batch of lines is worth taking one by one. In a flood of errors, few are."""
        if _SUCCESS in folded or any((s.failure.kind, s.is_warning) not in self.sightings for s in signs):
            return True
        if (cause := self.cause()) and not cause.is_warning:
            return False
        if len(self.unknown_errors) < _LIKELIEST:
            return True
        if self.compiler_failed:
            return self.too_late is None and " failed" in folded
        return bool(_COMPILER_ERROR.search(folded))

    def take(self, line: Line, text: str, folded: str, severity: Severity, signs: Sequence[Sign]) -> None:
        if self.compiler_failed and self.too_late is None and _FAILED_ACTION.search(folded):
            self.too_late = line.number
        for sign in signs:
            if (sign.is_warning or severity is not Severity.WARNING) and (
                match := sign.pattern.search(folded)
            ):
                if (key := (sign.failure.kind, sign.is_warning)) not in self.sightings:
                    self.sightings[key] = _sighting(sign, match, text, line.number)
                return
        if severity is Severity.ERROR and not any(words in folded for words in catalogue().harmless):
            self.compiler_failed = self.compiler_failed or bool(_COMPILER_ERROR.search(folded))
            if len(self.unknown_errors) < _LIKELIEST:
                # Bazel's "Error in fail:" has its message on the next line.
                message = f"{text} {_tidy(line.after)}" if text.endswith(":") else text
                self.unknown_errors.setdefault(_excerpt(message), line.number)

    def cause(self) -> Sighting | None:
        seen = list(self.sightings.values())
        if errors := [sighting for sighting in seen if not sighting.is_warning]:
            return errors[0] if self.too_late is None or errors[0].line_number < self.too_late else None
        # A GPU that goes unused shows only as a warning. Beside any error, that is not the cause.
        return seen[0] if seen and not self.unknown_errors else None


def _conclude(reading: _Reading) -> Explanation:
    cause = reading.cause()
    also = tuple(seen for seen in reading.sightings.values() if not cause or seen.kind != cause.kind)
    if cause:
        return Explanation(
            True, cause.kind, cause.stage, cause.cause, cause.fix, (cause.line,), (cause.line_number,), also
        )
    if errors := reading.unknown_errors:
        summary = "This failure is not recognised. The likeliest lines:"
        step = "Read the log around the first of these lines; later errors often follow from it."
    else:
        summary = "This log is not recognised: no line in it looks like an error."
        step = "Check that it holds the error output too: end the command with `> log.txt 2>&1`."
    return Explanation(False, UNRECOGNISED, None, summary, step, tuple(errors), tuple(errors.values()), also)


def _explain(pieces: Iterable[str]) -> Explanation:
    reading, lines = _Reading(), lines_with((*catalogue().clues, _SUCCESS), pieces)
    while batch := list(islice(lines, _BATCH)):
        texts = [_tidy(line.text) for line in batch]
        signs = signs_in(whole := fold_case("\n".join(texts)))
        if not reading.could_learn_from(whole, signs):
            continue
        for line, text in zip(batch, texts, strict=True):
            folded = fold_case(text)
            if _SUCCESS in folded:
                reading = _Reading()  # Whatever went before has been overcome.
            elif (severity := severity_of(line, folded)) is not Severity.QUOTED:
                reading.take(line, text, folded, severity, signs)
    return _conclude(reading)


def explain_stream(stream: BinaryIO, name: str) -> Explanation:
    return _explain(decoded(stream, name))


def explain_file(path: Path) -> Explanation:
    try:
        with open(path, "rb") as stream:
            return explain_stream(stream, str(path))
    except OSError as error:
        raise RefitError(f"Cannot read the log {path}: {error.strerror}.", "Check the path.") from error
