"""Commands to paste, in the quoting of the examined machine rather than of this one."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from tfrefit.core.process import cmd_word
from tfrefit.doctor.fit import Examination
from tfrefit.machine.model import OperatingSystem


@dataclass(frozen=True)
class Script:
    lines: tuple[str, ...] = ()
    powershell: tuple[str, ...] = ()

    def __add__(self, other: Script) -> Script:
        return Script(self.lines + other.lines, self.powershell + other.powershell)

    @property
    def variants(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The lines, then PowerShell's if they differ."""
        return self.lines, self.powershell if self.powershell != self.lines else ()


def _powershell_text(text: str) -> str:
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _powershell_word(word: str) -> str:
    return _powershell_text(word) if re.search('[$`%"\u201c-\u201e]', word) else cmd_word(word)


def command(words: Sequence[str], os: OperatingSystem) -> Script:
    if os != "windows":
        return Script((shlex.join(words),))
    powershell = " ".join(map(_powershell_word, words))
    call = "& " if powershell[0] in "'\"" else ""
    return Script((" ".join(map(cmd_word, words)),), (call + powershell,))


def path_fix(seen: Examination, os: OperatingSystem) -> Script:
    if not seen.folders:
        return Script()
    if os != "windows":
        # An empty entry would put the working directory on the search path.
        folders = shlex.quote(":".join(seen.folders))
        return Script((f'export LD_LIBRARY_PATH={folders}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"',))
    if seen.ignores_path:
        lines = tuple(f"import os; os.add_dll_directory({folder!r})" for folder in seen.folders)
        return Script(lines, lines)
    folders = ";".join(seen.folders).replace('"', "")
    return Script(
        (f'set "PATH={folders};%PATH%"',), (f"$env:PATH = {_powershell_text(folders + ';')} + $env:PATH",)
    )


def path_step(seen: Examination, os: OperatingSystem) -> str:
    """The path fix in words, or nothing if there is none."""
    if not seen.folders:
        return ""
    folders = " and ".join(seen.folders)
    if seen.ignores_path:
        return f"In Python, before importing TensorFlow, add {folders} as a DLL directory."
    return f"Put {folders} first on {'PATH' if os == 'windows' else 'LD_LIBRARY_PATH'}."
