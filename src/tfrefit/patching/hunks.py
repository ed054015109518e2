"""Fits one file's diff to its content. Lines may have moved, but each must match: there is no fuzz."""

from __future__ import annotations

import re

from tfrefit.patching.diffs import FileDiff, Hunk


class Mismatch(Exception):
    """Says why a diff does not fit."""


def apply_diff(diff: FileDiff, content: bytes | None) -> bytes | None:
    """None stands for a file that does not exist. New lines get the file's own line ends."""
    lines = _lines(content)
    ending = "\r\n" if 2 * sum(line.endswith("\r\n") for line in lines) > len(lines) else "\n"
    patched: list[str] = []
    position = 0
    for hunk, start in zip(diff.hunks, _locate(diff, content), strict=True):
        patched += lines[position:start]
        position = start
        for mark, text in hunk.lines:
            if mark != "-":
                patched.append(lines[position] if mark == " " else text.replace("\n", ending))
            position += mark != "+"
    patched += lines[position:]
    if diff.deletes:
        return None
    ended = [line if line.endswith("\n") else line + ending for line in patched[:-1]]
    return "".join(ended + patched[-1:]).encode(errors="surrogateescape")


def is_applied(diff: FileDiff, content: bytes | None) -> bool:
    undo = diff.inverse()
    undo_starts = _starts_or_none(undo, content)
    starts = _starts_or_none(diff, content)
    if undo_starts is None or starts is None:
        return undo_starts is not None
    # With little context it fits both ways. At one place, the longer match is the true one.
    done, undone = _span(undo, undo_starts), _span(diff, starts)
    if done != undone and (done <= undone or undone <= done):
        return undone <= done
    return _distance(undo, undo_starts) < _distance(diff, starts)


def _starts_or_none(diff: FileDiff, content: bytes | None) -> list[int] | None:
    try:
        return _locate(diff, content)
    except Mismatch:
        return None


def _span(diff: FileDiff, starts: list[int]) -> set[int]:
    pairs = zip(diff.hunks, starts, strict=True)
    return {line for hunk, start in pairs for line in range(start, start + len(hunk.before))}


def _distance(diff: FileDiff, starts: list[int]) -> int:
    return sum(abs(start - hunk.old_start) for hunk, start in zip(diff.hunks, starts, strict=True))


def _lines(content: bytes | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", (content or b"").decode(errors="surrogateescape"))


def _locate(diff: FileDiff, content: bytes | None) -> list[int]:
    if content is None and not diff.creates:
        raise Mismatch("there is no such file")
    if content is not None and diff.creates:
        raise Mismatch("the patch creates it, and it exists")
    bare = [line.rstrip() for line in _lines(content)]
    if diff.deletes and bare != diff.hunks[0].before:
        raise Mismatch("it is not the file that the patch deletes")
    starts = []
    earliest = shift = 0
    for number, hunk in enumerate(diff.hunks, 1):
        start = _nearest(hunk, bare, earliest, hunk.old_start + shift)
        if start is None:
            raise Mismatch(
                f"the lines of hunk {number} are not there (expected at line {hunk.old_start + 1})"
            )
        starts.append(start)
        earliest, shift = start + len(hunk.before), start - hunk.old_start
    return starts


def _nearest(hunk: Hunk, bare: list[str], earliest: int, expected: int) -> int | None:
    wanted = hunk.before
    if not wanted:  # Nothing says where it belongs, unless the file is empty.
        return None if bare else 0
    places = [
        place
        for place in range(earliest, len(bare) - len(wanted) + 1)
        if bare[place] == wanted[0] and bare[place : place + len(wanted)] == wanted
    ]
    return min(places, key=lambda place: abs(place - expected), default=None)
