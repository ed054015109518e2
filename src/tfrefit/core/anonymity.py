"""Replaces the user's name and home in what is to be shared. Paths keep their shape, so they still agree."""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tfrefit.core.secrets import redact

# On Windows a name may hold a space.
_IN_HOME = re.compile(
    r"(?<![\w.])/home/([\w.@-]+)"
    r"|(?i:(?::|/mnt/[a-z])[\\/]+Users[\\/]+)([\w.@~-]+(?:(?: [\w.-]+){1,3}(?=[\\/]))?)"
)
# Accounts that name nobody, and whose names mean something else in a path or a log.
_IMPERSONAL = re.compile(
    r"(?i)user[0-9]*|root|admin|default|public|ubuntu|debian|linux|windows|nvidia|jetson|cuda|cudnn|gpu|conda"
    r"|python|tensorflow|tf|bazel|docker|build|builder|runner|test|dev|app|lib|bin|opt|usr|gcc|clang|[.]+"
)
# The diagnosis and the explanation of a log depend on these.
_TECHNICAL = (
    "tensorflow", "tensorrt", "tensorboard", "packages", "include", "local", "share", "targets", "anaconda",
    "miniconda", "miniforge", "nvidia", "cudart", "cublas", "curand", "cusolver", "cusparse", "libdevice",
    "protobuf", "keras", "numpy", "torch", "python", "version", "program", "error", "failed", "external",
)  # fmt: skip


def _pattern_of(name: str) -> str:
    """The shorter a name, the likelier it is to be part of another word by chance."""
    text = re.escape(name)
    if len(name) < 3:
        return rf"(?<=[\\/]){text}(?![\w.-])"
    if len(name) >= 5:
        return text
    # Not inside a hash, which may well hold "ada" or "abe".
    alone = rf"(?<![^\W\d_])(?<![0-9a-f]{{4}}){text}(?![^\W\d_])(?![0-9a-f]{{7}})"
    return rf"{alone}|(?<=[\\/]){text}" if len(name) == 4 else alone


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts_in(item)


class Anonymiser:
    def __init__(self, data: Any) -> None:
        """Collects the names to replace: ours, and those of any homes in `data`, like another machine's."""
        home = os.path.expanduser("~").rstrip("\\/")
        names = [os.path.basename(home)]
        with suppress(OSError, KeyError, ImportError):  # A container's user may have no name.
            names.append(getpass.getuser())
        names += ["".join(found) for text in _texts_in(data) for found in _IN_HOME.findall(text)]
        personal = dict.fromkeys(name.lower() for name in names if name and not _IMPERSONAL.fullmatch(name))
        self._aliases = {name: f"user{number or ''}" for number, name in enumerate(personal)}
        # A technical word that holds a name is matched first, and stays.
        words = [word for word in _TECHNICAL if any(name in word and name != word for name in personal)]
        names_anywhere = "|".join(map(_pattern_of, sorted(personal, key=len, reverse=True)))
        self._names = re.compile(f"(?P<word>{'|'.join(words) or '(?!)'})|{names_anywhere or '(?!)'}", re.I)
        is_unusual = os.name != "nt" and len(home) > 1 and os.path.dirname(home) != "/home"
        self._home = re.compile(rf"(?<![\w.])({re.escape(home)})(?![\w.-])" if is_unusual else "(?!)")

    def text(self, text: str) -> str:
        text = self._home.sub("/home/user", redact(text))
        return self._names.sub(
            lambda found: found["word"] or self._aliases.get(found[0].lower(), "user"), text
        )

    def data(self, value: Any) -> Any:
        """Anonymises every text in JSON data. A key changes only if it is a path."""
        if isinstance(value, dict):
            return {
                self.text(key) if re.search(r"[\\/]", key) else key: self.data(item)
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return list(map(self.data, value))
        return self.text(value) if isinstance(value, str) else value
