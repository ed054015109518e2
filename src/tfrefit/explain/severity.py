"""What sort of line a compiler, Bazel, Python or TensorFlow has printed."""

from __future__ import annotations

import re
from enum import Enum, auto

from tfrefit.explain.lines import Line


class Severity(Enum):
    QUOTED = auto()  # Source code or an include chain: its words are no message.
    WARNING = auto()
    ERROR = auto()
    PLAIN = auto()


# Whichever mark comes first decides, so a warning may speak of errors. None is tied to the start
# of the line, where CI systems and PowerShell put text of their own.
_MARK = re.compile(
    r"(?P<warning>warning(?::| ?#\d| [a-z]+\d{3}| ?: )|\b(?:note|remark|info|debug) ?:(?!:)"
    r"|\b[wi](?:\d{4} [\d:. -]+| )[\w/\\.-]{1,200}:\d+\]|^w: )"
    r"|(?:error|exception|\bfatal|\bfailed) ?:(?!:)|\berror (?:[a-z]+\d{3}|#\d|in \w+:)"
    r"|\b[ef](?:\d{4} [\d:. -]+| )[\w/\\.-]{1,200}:\d+\]"
    r"|undefined reference to|segmentation fault|core dumped|command not found|\bkilled$"
)
_QUOTED = re.compile(r"\d* ?\| |in file included from |from \S+:\d+[,:]|file \"")
_CARET = re.compile(r"\s*~*\^[\s~^]*$")
_FRAME = re.compile(r'(\s*)File ".*", line \d+')
_NOTEBOOK_SOURCE = re.compile(r"(?:-+> *| {2,})\d+ ")


def _is_source_code(line: Line) -> bool:
    if _NOTEBOOK_SOURCE.match(line.text):
        return True
    if _CARET.match(line.after) and "error" not in line.text.partition('"')[0]:
        return True
    frame = _FRAME.match(line.before)
    return frame is not None and len(line.text) - len(line.text.lstrip()) > len(frame[1]) > 0


def severity_of(line: Line, folded: str) -> Severity:
    """`folded` is the line's text, tidied and in lower case."""
    if _QUOTED.match(folded) or _is_source_code(line):
        return Severity.QUOTED
    mark = _MARK.search(folded)
    if mark is None:
        return Severity.PLAIN
    return Severity.WARNING if mark["warning"] else Severity.ERROR
