"""Reads the user's .bazelrc.user once, at `configure`, into the options that --bazel-option would give."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tfrefit.build.plan import USER_RC
from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, read_text
from tfrefit.core.settings import SHORT_OPTIONS
from tfrefit.source.tree import Reader

_FOR_BUILD = ("always", "common", "build")
_ALWAYS_ON = ("", "cuda", "windows" if os.name == "nt" else "linux")
_SHORT = SHORT_OPTIONS | {"-c": "--compilation_mode"}
_JAVA_OPTION = re.compile(r"--(no)?(host_jvm_args|server_javabase|batch_cpu_scheduling|io_nice_level)\b")
_DEEPEST = 20
Line = tuple[str, str, list[str]]  # The command, the name of the configuration if any, and the options.


@dataclass(frozen=True)
class UserOptions:
    build: tuple[str, ...] = ()
    startup: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # Configurations that the file adds to, and no option of the user's selects.


def _joined(words: Iterable[str]) -> list[str]:
    """One word for each option, so that `--copt -O0` gives `--copt=-O0`."""
    options: list[str] = []
    for word in words:
        takes_it = options and "=" not in options[-1] and not word.startswith("--")
        # After --linkopt, -s is a value. After a switch, it is --subcommands.
        if takes_it and (word not in _SHORT or options[-1].endswith("opt")):
            options[-1] += f"={word}"
        else:
            options.append(_SHORT.get(word, word))
    return options


def _lines(text: str, folder: Path, read: Reader | None, depth: int = 0) -> Iterator[Line]:
    """With those of the imported files in place. %workspace% is the folder, or else the source."""
    if depth > _DEEPEST:
        raise ValueError("its imports go round in a circle")
    for line in text.replace("\\\n", "").splitlines():
        command, *words = shlex.split(line, comments=True) or [""]
        if command in ("import", "try-import") and words:
            name = words[0].removeprefix("%workspace%/")
            imported = _text_of(folder / name) or (read(name) if read and not os.path.isabs(name) else None)
            if imported is None and command == "import" and not (folder / name).is_file():
                raise ValueError(f"it imports {words[0]}, which is not there")
            yield from _lines(imported or "", folder, read, depth + 1)
        elif command:
            command, _, configuration = command.partition(":")
            yield command, configuration, _joined(words)


def _text_of(file: Path) -> str | None:
    return read_text(file, "Bazel options file", limit=MIB) if file.is_file() else None


def _expanded(
    options: Iterable[str], lines: Sequence[Line], shipped: Collection[str], depth: int = 0
) -> Iterator[str]:
    """With the file's own configurations written out, since Bazel never sees the file."""
    if depth > _DEEPEST:
        raise ValueError("its configurations go round in a circle")
    for option in options:
        name = option.removeprefix("--config=")
        own = [each for _, configuration, each in lines if configuration == name not in _ALWAYS_ON]
        if not own or name in shipped:
            yield option
        for each in own:
            yield from _expanded(each, lines, shipped, depth + 1)


def project_folder(config: str | None, directory: str) -> Path:
    """Where a project's .bazelrc.user lies: beside its config file, or else in its directory."""
    return Path(os.path.abspath(config)).parent if config else Path(directory)


@contextmanager
def _naming(folder: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise RefitError(f"{folder / USER_RC} cannot be used: {error}.", "Correct that line.") from error


def parse_lines(text: str, folder: Path, read: Reader | None = None) -> list[Line]:
    with _naming(folder):
        return [line for line in _lines(text, folder, read) if line[0] in (*_FOR_BUILD, "startup")]


def rc_lines(folder: Path, read: Reader | None) -> list[Line]:
    """Those of the source's own file, and then of the project's."""
    texts = dict.fromkeys(filter(None, [read(USER_RC) if read else None, _text_of(folder / USER_RC)]))
    return parse_lines("\n".join(texts), folder, read)


def user_options(
    given: Sequence[str], every: Sequence[Line], folder: Path, read: Reader | None
) -> UserOptions:
    """`given` are the settings' options. They come first, and may select the file's configurations."""
    lines = [line for line in every if line[0] in _FOR_BUILD]
    always = [option for _, name, options in lines if name in _ALWAYS_ON for option in options]
    startup = tuple(option for command, _, options in every if command == "startup" for option in options)
    shipped = set(re.findall(r"(?m)^\w+:([\w-]+)", (read(".bazelrc") if read and lines else None) or ""))
    with _naming(folder):
        build = tuple(_expanded([*given, *always], lines, shipped))
        if stray := [each for each in build if not each.startswith("--")]:
            raise ValueError(f"{stray[0]} is not an option")
        if stray := [each for each in startup if not _JAVA_OPTION.match(each)]:
            raise ValueError(f"tf-refit itself decides the start-up option {stray[0]}")
    added_to = {name for _, name, _ in lines if name in (*shipped, "opt") and name not in _ALWAYS_ON}
    return UserOptions(
        build, startup, tuple(sorted(name for name in added_to if f"--config={name}" not in build))
    )


def unread_rc_files() -> list[Path]:
    """Those that Bazel reads by default. They would reach every wheel, and no manifest."""
    files = [Path(os.path.expanduser("~/.bazelrc")), Path("/etc/bazel.bazelrc")]
    return [file for file in files if os.path.isfile(file) and os.path.getsize(file)]
