"""Paths that TensorFlow's build rules cannot carry, found before the build and not hours into it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tfrefit.machine.model import OperatingSystem
from tfrefit.plan.model import Notes, refuse

# The rules paste paths, unquoted, into shell commands, BUILD files and comma-separated lists, and decode
# them as ASCII. On Windows they quote, since CUDA and Visual Studio live under "Program Files (x86)".
_UNSAFE = {
    "linux": re.compile(r"[^A-Za-z0-9_./+@=~-]"),
    "windows": re.compile(r"[^A-Za-z0-9_./+@=~:\\ ()-]"),
}
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")  # Where Bazel's actions find the system's programs.


def check_paths(subject: str, paths: Iterable[str | None], os: OperatingSystem, flag: str) -> Notes:
    for path in filter(None, paths):
        if unsafe := _UNSAFE[os].search(path):
            character = "a space" if unsafe[0] == " " else f"the character {unsafe[0]!r}"
            return refuse(
                f"The path of {subject}, {path!r}, holds {character}. TensorFlow's build rules paste it into "
                "shell commands and BUILD files as it is, and would fail.",
                f"Move or copy it to a path of plain letters and digits, and name that with {flag}. "
                "A link is not enough, since the rules follow it.",
            )
    return Notes()


def forward_slashes(path: str, os: OperatingSystem) -> str:
    return path.replace("\\", "/") if os == "windows" else path
