"""Reads the line with which Bazel says that an action, a rule or a repository has failed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tfrefit.source.labels import dependency_of

_PLACE = re.compile(r"ERROR: (.{0,400}?(?:BUILD|WORKSPACE|\.bazel|\.bzl|\.bzlmod)):\d+:\d+: (.*)")
_REPOSITORY = re.compile(
    r"(?:fetch of repository '@*|fetching \w+ rule //external:|no such package '@+)([\w.~+-]+)"
)
_REACH = 1200  # Further on, a line only quotes a command.
_LABEL = r"(@{0,2}[\w.~+-]*//[\w./+-]*:[\w./+=,@~-]*\w)"
_TARGETS = (
    re.compile(rf"\(from target {_LABEL}"),
    re.compile(rf"rule '?{_LABEL}"),
    re.compile(r"^(?:output '|\w+ )([^\s']+)'? (?:\[.*\] )?(?:failed|was)"),
    re.compile(_LABEL),
)
_AFTERMATH = ("not all outputs were created", "input file(s) do not exist", "errors encountered resolving")
_END = re.compile(r"failed to build$|build did not complete")
# Lines that hold none of these neither start a step nor end one.
BOUNDARY = re.compile(r"ERROR: |failed to build|did NOT complete")


@dataclass(frozen=True)
class Step:
    target: str
    dependency: str | None  # None: TensorFlow itself.
    is_repository: bool = False
    is_action: bool = False


def step_of(text: str) -> Step | None:
    if (start := text.find("ERROR: ")) < 0:
        return None
    if repository := _REPOSITORY.search(text, start, start + _REACH):
        return Step(f"@{repository[1]}", dependency_of(f"@{repository[1]}"), is_repository=True)
    if not (place := _PLACE.search(text)) or any(words in text for words in _AFTERMATH):
        return None
    file, message = place.groups()
    target = next((found[1] for pattern in _TARGETS if (found := pattern.search(message))), file)
    owner = re.match(r"@+([\w.~+-]+)//", target) or re.search(r"/external/([^/]+)/", file)
    dependency = dependency_of(f"@{owner[1]}") if owner else None
    return Step(target, dependency, is_action=" failed" in message or "was not created" in message)


def errors_in(log: Path) -> str:
    with log.open(encoding="utf-8", errors="replace") as lines:
        return "".join(line for line in lines if line.startswith("ERROR: "))


def ends_build(folded: str) -> bool:
    return bool(_END.search(folded))
