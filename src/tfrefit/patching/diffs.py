"""Reads a unified diff, as `git diff`, `git format-patch` and `diff -u` write it."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_UNSUPPORTED = re.compile(
    r"rename from |copy from |old mode |GIT binary patch|Binary files |new file mode 12"
)
_NEXT_COMMIT = re.compile(r"(From|commit) [0-9a-f]{40}")
_SIGNATURE = "--"  # `git format-patch` ends with "-- " and git's version.
_ABSENT = "/dev/null"
_OPPOSITE = {"+": "-", "-": "+", " ": " "}
_Lines = deque[tuple[int, str]]


@dataclass(frozen=True)
class Hunk:
    old_start: int  # Counted from 0.
    new_start: int
    lines: tuple[tuple[str, str], ...]  # (" ", "-" or "+"; the text with its line end).

    @property
    def before(self) -> list[str]:
        """Without the space at the ends of lines, which editors and mail add and strip."""
        return [text.rstrip() for mark, text in self.lines if mark != "+"]

    def inverse(self) -> Hunk:
        lines = tuple((_OPPOSITE[mark], text) for mark, text in self.lines)
        return Hunk(self.new_start, self.old_start, lines)


@dataclass(frozen=True)
class FileDiff:
    path: str  # Relative to the tree, with forward slashes.
    hunks: tuple[Hunk, ...]
    creates: bool = False
    deletes: bool = False
    executable: bool = False

    def inverse(self) -> FileDiff:
        return FileDiff(self.path, tuple(hunk.inverse() for hunk in self.hunks), self.deletes, self.creates)


def parse_diff(text: str) -> tuple[list[str], tuple[FileDiff, ...]]:
    """Returns the lines before the diff, and the diff. Raises ValueError that names the line."""
    lines = deque(enumerate(text.removesuffix("\n").split("\n"), 1))
    preamble = _read_message(lines)
    files = []
    executable = False
    while lines:
        if _at_file(lines):
            files.append(_read_file(lines, executable))
            executable = False
            continue
        number, line = lines.popleft()
        if _NEXT_COMMIT.match(line):
            _read_message(lines)
        if _UNSUPPORTED.match(line) or re.match(r"index (0+\.\.e69de29|e69de29\w*\.\.0+$)", line):
            raise ValueError(
                f"line {number}: renames, modes, links and binary or empty files are not handled"
            )
        if line.startswith(("+", "-", "@@")) and line.rstrip() not in (_SIGNATURE, "---"):
            raise ValueError(f"line {number} lies outside a hunk; the counts after the last @@ are wrong")
        executable |= line == "new file mode 100755"
    if not files:
        raise ValueError("it holds no unified diff")
    return preamble, tuple(files)


def _read_message(lines: _Lines) -> list[str]:
    message = []
    while lines and not (lines[0][1].startswith("diff -") or _at_file(lines)):
        message.append(lines.popleft()[1])
    return message


def _at_file(lines: _Lines) -> bool:
    return len(lines) > 1 and lines[0][1].startswith("--- ") and lines[1][1].startswith("+++ ")


def _read_file(lines: _Lines, executable: bool) -> FileDiff:
    number = lines[0][0]
    old, new = (lines.popleft()[1][4:].split("\t")[0].strip().replace("\\", "/") for _ in range(2))
    hunks = []
    while lines and lines[0][1].startswith("@@"):
        hunks.append(_read_hunk(lines))
        while lines and not lines[0][1].strip():
            lines.popleft()
    if not hunks:
        raise ValueError(f"line {number}: no hunk follows the file's name")
    return FileDiff(_path(old, new, number), tuple(hunks), old == _ABSENT, new == _ABSENT, executable)


def _path(old: str, new: str, number: int) -> str:
    named = old if new == _ABSENT else new
    top, _, rest = named.partition("/")
    prefixed = top in ("a", "b") if _ABSENT in (old, new) else top != old.partition("/")[0]
    path = rest if prefixed and rest else named
    if named.startswith(("/", '"')) or re.search(r"[:\x00-\x1f]", path) or {"", ".."} & set(path.split("/")):
        raise ValueError(f"line {number}: {named!r} is not a plain path inside the source tree")
    return path


def _read_hunk(lines: _Lines) -> Hunk:
    number, heading = lines.popleft()
    match = _HUNK.match(heading)
    if not match:
        raise ValueError(f"line {number} is not a hunk's heading")
    old_start, old_left, new_start, new_left = (int(group or 1) for group in match.groups())
    body = []
    while old_left or new_left:
        # Editors strip the space from an empty line of context.
        line = (lines.popleft()[1] or " ") if lines else "?"
        old_left -= line[0] in " -"
        new_left -= line[0] in " +"
        if line[0] not in _OPPOSITE or old_left < 0 or new_left < 0:
            raise ValueError(f"line {number}: the hunk does not have the lines that its heading counts")
        unterminated = bool(lines) and lines[0][1].startswith("\\")
        if unterminated:
            lines.popleft()
        body.append((line[0], line[1:] + ("" if unterminated else "\n")))
    return Hunk(max(old_start - 1, 0), max(new_start - 1, 0), tuple(body))
