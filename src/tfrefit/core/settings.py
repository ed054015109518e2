"""The user's choices: flags, then TFREFIT_* variables, then a TOML file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import tomli
from packaging.requirements import InvalidRequirement, Requirement

from tfrefit.core.errors import Problem, RefitError, Refusal, nearest
from tfrefit.core.files import MIB, read_text
from tfrefit.core.request import Request, flag_of
from tfrefit.core.secrets import MASK
from tfrefit.core.versions import parse_capabilities, split_list

CONFIG_FORMAT = 1
DEFAULT_CONFIG = Path("tf-refit.toml")
WHEEL_LIMIT = 1000
SHORT_OPTIONS = {"-j": "--jobs", "-k": "--keep_going", "-s": "--subcommands"}
_ONE_OPTION = re.compile(r"""\s*(?:"[^"]*"|'[^']*'|(?!\s+--).)+""")  # Up to the next -- outside quotes.
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


_Given = tuple[str, object, str]  # A setting's name, its value as it was typed, and where.


@dataclass(frozen=True)
class Entry:
    """Which wheel of a batch some settings are for."""

    origin: str  # The file that lists it, or the directory in which `fleet` planned it.
    number: int
    asked: Request  # By the file alone, which is the same on every node.
    is_listed: bool = True


@dataclass(frozen=True)
class Settings(Request):
    """The request, and where and how to carry it out. docs/reference.md describes each one."""

    source_mirror: str | None = None
    snapshot: str | None = None
    rules: str | None = None
    bazel: str | None = None
    bazel_mirror: str | None = None
    tools_mirror: str | None = None
    remote_cache: str | None = None
    remote_executor: str | None = None
    offline: str | None = None
    jobs: int | None = None
    out: str | None = None
    distdir: tuple[str, ...] = ()
    git_mirror: tuple[str, ...] = ()
    speedups: bool = True
    index: tuple[str, ...] = ()
    config: str | None = field(default=None, compare=False)  # No setting: the file that these were read from.
    entry: Entry | None = field(default=None, compare=False)  # No setting either.
    flags: frozenset[str] = field(default=frozenset(), compare=False)  # Nor this: those that flags gave.

    @property
    def request(self) -> Request:
        """All that the planner is told. It means the same in any directory."""
        return Request(
            **{each.name: anchored(each.name, getattr(self, each.name)) for each in fields(Request)}
        )


class Stated(NamedTuple):
    """One setting, as a file, a variable or a flag gives it."""

    name: str
    value: Any  # None for an empty one.
    origin: str
    adds: bool  # To the values before it. Otherwise it takes their place.

    @property
    def is_variable(self) -> bool:
        return self.origin.startswith("TFREFIT_")


def anchored(name: str, value: Any) -> Any:
    """A setting's value, with the paths in it made absolute."""
    if name == "replace":
        pairs = (each.split("=", 1) for each in value)
        return tuple(f"{dependency}={os.path.abspath(path)}" for dependency, path in pairs)
    if not isinstance(value, str) or PureWindowsPath(value).anchor:
        return value
    is_path = name in _PATHS or (name == "source" and os.path.exists(value))
    return os.path.abspath(value) if is_path else value


def parse_truth(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise RefitError(f"{text!r} is neither true nor false.", "Write true or false.")
    return _TRUTH[text.lower()]


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) == 0:
        raise RefitError(f"{text!r} is not a whole number from 1 to 99999.", "Write a number, like 8.")
    return int(text)


def _cuda_compiler(text: str) -> str:
    if text.lower() not in ("nvcc", "clang"):
        raise RefitError(f"{text!r} cannot compile CUDA code.", "Write nvcc or clang.")
    return text.lower()


def _glibc(text: str) -> str:
    if not (found := re.fullmatch(r"(?i)(?:glibc[- ]?|manylinux_)?(2[._][0-9]{1,2})", text)):
        raise RefitError(f"{text!r} is not a version of glibc.", "Write one like 2.17 or 2.28.")
    return found[1].replace("_", ".")


def _cpu_flags(text: str) -> tuple[str, ...]:
    words = {word.removeprefix("-m").replace(".", "_") for word in split_list(text.lower())}
    return tuple(sorted(words - {"none"}))


def _names(text: str) -> tuple[str, ...]:
    return tuple(sorted(set(split_list(text.lower())) - {"none"}))


def _bazel_options(text: str) -> tuple[str, ...]:
    """One word each, so `--copt -O0 -c dbg` gives `--copt=-O0` and `--compilation_mode=dbg`."""
    # After a long option, a short one may be its value: `--linkopt -s`.
    first, dashes, rest = re.sub(r"^build\s+", "", text).partition("--")
    first = re.sub(r"\S+", lambda word: SHORT_OPTIONS.get(word[0], word[0]), first)
    text = re.sub(r"(^|\s)-c\s+", r"\1--compilation_mode=", first + dashes + rest)
    if not text.startswith("--"):
        raise RefitError(f"{text!r} is not an option of `bazel build`.", "Write one like --copt=-O1.")
    if f"={MASK}" in text:
        raise RefitError(f"{text!r} holds a value that tf-refit has masked.", "Write the real value there.")
    options = (each.strip() for each in _ONE_OPTION.findall(text))
    return tuple(re.sub(r"^(--[^\s=]+)\s+", r"\1=", option) for option in options)


def _requirement(text: str) -> tuple[str, ...]:
    try:
        Requirement(text)
    except InvalidRequirement as error:
        raise RefitError(f"{text!r} is not a Python requirement.", "Write one like numpy==1.22.2.") from error
    return (text,)


def _replacement(text: str) -> tuple[str, ...]:
    name, _, path = (part.strip() for part in text.partition("="))
    if not (re.fullmatch(r"@?[\w.-]+", name, re.ASCII) and path):
        raise RefitError(f"{text!r} is not NAME=PATH.", "`tf-refit deps` lists the names.")
    return (f"{name.removeprefix('@')}={os.path.expanduser(path)}",)


def _place(text: str) -> tuple[str, ...]:
    return (os.path.expanduser(text),)


# Each value of these adds to those before it, from the file to the variables to the flags.
REPEATABLE: dict[str, Callable[[str], tuple[str, ...]]] = {
    "bazel_options": _bazel_options,
    "build_packages": _requirement,
    "distdir": _place,
    "git_mirror": _place,
    "index": _place,
    "replace": _replacement,
}
_PARSERS: dict[str, Callable[[str], object]] = {
    "compute": parse_capabilities,
    "cpu_flags": _cpu_flags,
    "cuda_compiler": _cuda_compiler,
    "fetch_tools": parse_truth,
    "force": parse_truth,
    "glibc": _glibc,
    "jobs": parse_count,
    "patches": parse_truth,
    "rehearse": parse_truth,
    "speedups": parse_truth,
    "system_libs": _names,
    "without": _names,
    "xla": parse_truth,
}
_NAMES = [each.name for each in fields(Settings) if each.compare]
_LISTS = ("compute", "cpu_flags", "system_libs", "without")
_PATHS = ("snapshot", "patch_dir", "rules", "output_root", "offline", "out", "distdir")
PATHS_OR_NAMES = (
    "source", "cuda", "cudnn", "nccl", "tensorrt", "python", "compiler", "bazel", "git_mirror", "index",
)  # fmt: skip
_RETIRED = ("headers",)  # A config file of format 1 may hold these. Nothing needs them now.
_OTHER_VARIABLES = ("home", "config", "remote_user", "remote_password", "remote_token")


def _parse(name: str, value: object) -> object:
    if name not in _NAMES:
        guess = "[[wheel]], at the top level" if name in ("wheel", "wheels") else nearest(name, _NAMES)
        raise RefitError(
            "there is no such setting.",
            f"Did you mean {guess}?" if guess else f"The settings are: {', '.join(_NAMES)}.",
        )
    if name in _LISTS and isinstance(value, list) and not any(isinstance(v, (list, dict)) for v in value):
        value = ",".join(map(str, value))
    if name in REPEATABLE and isinstance(value, list):
        return tuple(word for item in value if item != "" for word in REPEATABLE[name](_text(name, item)))
    return (_PARSERS | REPEATABLE).get(name, os.path.expanduser)(_text(name, value))


def _text(name: str, value: object) -> str:
    if not isinstance(value, (str, int)):
        raise RefitError("a list or a table does not fit here.", "Give one value, in quotes.")
    if isinstance(value, bool) and name not in _PARSERS:
        raise RefitError("true or false does not fit here.", "Give a value, or leave the setting out.")
    text = str(value).strip()
    if any(character < " " or character in "\x7f\x85\u2028\u2029" for character in text):
        raise RefitError(
            f"{text!r} holds a control character.",
            "Remove it. In TOML, put a Windows path in single quotes, where \\t and \\n stay as written.",
        )
    return text


def _beside(config: Path, name: str, value: object) -> object:
    """A relative path in a config file starts at that file, wherever the command is run."""
    if name == "replace" and isinstance(value, dict):
        value = [f"{dependency}={path}" for dependency, path in value.items()]
    if name in (*REPEATABLE, "python") and isinstance(value, list):
        return [_beside(config, name, item) for item in value]
    if name == "replace" and isinstance(value, str) and "=" in value:
        dependency, _, path = value.partition("=")
        return f"{dependency}={_beside(config, 'distdir', path)}"
    if not isinstance(value, str) or not (text := value.strip()) or config.parent == Path():
        return value
    if text.startswith(("~", "/")) or PureWindowsPath(text).anchor:
        return value
    there = config.parent / text
    return str(there) if name in _PATHS or (name in PATHS_OR_NAMES and os.path.exists(there)) else value


def parse_toml(text: str) -> dict[str, object]:
    try:
        # Floats stay text, or `cuda = 12.10` would become 12.1.
        return tomli.loads(text, parse_float=str)
    except ValueError:
        if "\xa0" not in text:
            raise
        return parse_toml(text.replace("\xa0", " "))  # Text copied from a web page has no-break spaces.


def _read_variables() -> Iterator[_Given]:
    for variable, value in os.environ.items():
        name = variable.removeprefix("TFREFIT_").lower()
        if not variable.startswith("TFREFIT_") or not value or name in _OTHER_VARIABLES:
            continue
        # Any other may be meant for a script; a near miss is passed on, to be refused.
        if get_close_matches(name, _NAMES, cutoff=0.8):
            # cmd.exe keeps the quotes of `set NAME="value"`.
            yield name, re.sub(r'^\s*"(.*)"\s*$', r"\1", value), variable


def _named(table: Mapping[str, object], path: Path, place: str) -> Iterator[_Given]:
    seen = set()
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if name in seen:
            raise RefitError(f"The config file {place} sets {name} twice.", "Keep one of them.")
        seen.add(name)
        if name not in _RETIRED:
            yield name, _beside(path, name, value), f"{key} in {place}"


def _read_config(path: Path) -> tuple[list[_Given], list[list[_Given]]]:
    """The common settings, and those of each [[wheel]]."""
    try:
        table = parse_toml(read_text(path, "config file", limit=MIB))
    except (ValueError, RecursionError) as error:
        advice = "Put text and versions in quotes, and Windows paths in single quotes: cuda = 'C:\\CUDA'."
        if "'wheel'" in str(error).lower():
            advice += " Head each wheel [[wheel]], with two brackets."
        raise RefitError(f"The config file {path} is not valid TOML: {error}.", advice) from error
    common, wheels = [], []
    for name, value, origin in _named(table, path, str(path)):
        if name == "wheel":
            for number, own in enumerate(value if isinstance(value, list) else [value], 1):
                if not isinstance(own, dict):
                    raise RefitError(
                        f"{origin} is not a table.", "Write [[wheel]] above each wheel's settings."
                    )
                wheels.append(list(_named(own, path, f"{path}, [[wheel]] {number}")))
        elif name != "format":
            common.append((name, value, origin))
        elif str(value).strip() != str(CONFIG_FORMAT):
            raise RefitError(
                f"The config file {path} has format {value}, and this tf-refit reads {CONFIG_FORMAT}.",
                "Upgrade tf-refit.",
            )
    return common, wheels


def _config_file(config: str | None) -> Path | None:
    """The one that is named by a flag or a variable, or else the usual one if it is there."""
    config = config or os.environ.get("TFREFIT_CONFIG", "").strip()
    return Path(config or DEFAULT_CONFIG) if config or DEFAULT_CONFIG.is_file() else None


def _read_flags(flags: Mapping[str, object]) -> list[_Given]:
    """A flag that is None was not given."""
    return [(name, value, flag_of(name)) for name, value in flags.items() if value not in (None, [])]


def _pythons(given: Iterable[_Given]) -> list[object]:
    """The list of Pythons, if the last word on the matter is a list."""
    value = {name: value for name, value, _ in given}.get("python")
    return value if isinstance(value, list) else []


def _with_python(given: Iterable[_Given], place: int) -> Iterator[_Given]:
    """Of a list of Pythons, one."""
    for name, value, origin in given:
        if name == "python" and isinstance(value, list):
            yield name, next(iter(value[place:]), ""), origin
        else:
            yield name, value, origin


def _stated(given: Iterable[_Given]) -> list[Stated]:
    stated, problems = [], []
    for name, value, origin in given:
        is_empty = name in _NAMES and isinstance(value, str) and not value.strip()
        adds = name in REPEATABLE and not is_empty and not (isinstance(value, list) and "" in value)
        try:
            stated.append(Stated(name, None if is_empty else _parse(name, value), origin, adds))
        except RefitError as error:
            problems.append(Problem(f"{origin}: {error.cause}", error.next_step))
    if problems:
        raise Refusal("The settings cannot be used:", dict.fromkeys(problems))
    return stated


def _settings(stated: Iterable[Stated], path: Path | None, entry: Entry | None = None) -> Settings:
    values: dict[str, Any] = {}
    for name, value, _, adds in stated:
        earlier = values.pop(name, ())
        if value is not None:
            values[name] = (*(each for each in earlier if each not in value), *value) if adds else value
    return Settings(**values, config=str(path) if path else None, entry=entry)


def stated_settings(
    flags: Mapping[str, object], config: str | None = None, recorded: Iterable[_Given] = ()
) -> list[Stated]:
    """The weakest first. Of a batch's file, the common settings and the first Python."""
    common = _read_config(path)[0] if (path := _config_file(config)) else []
    return _stated(_with_python([*common, *_read_variables(), *recorded, *_read_flags(flags)], 0))


def load_settings(
    flags: Mapping[str, object], config: str | None = None, recorded: Mapping[str, object] | None = None
) -> Settings:
    """An empty value leaves the choice to detection. What a manifest has `recorded` yields only to flags."""
    given = [(name, value, f"The manifest's {name}") for name, value, _ in _read_flags(recorded or {})]
    settings = _settings(stated_settings(flags, config, given), _config_file(config))
    return replace(settings, flags=frozenset(name for name, _, _ in _read_flags(flags)))


def load_wheels(flags: Mapping[str, object], config: str | None = None) -> list[Settings]:
    """Those of each [[wheel]], once for each of its Pythons.

    A table outranks the variables, since one like TFREFIT_COMPUTE would otherwise make all wheels the same.
    """
    common, tables = _read_config(path) if (path := _config_file(config)) else ([], [])
    if not path or not (tables or _pythons(common)):
        raise RefitError(
            f"The config file {path} has no [[wheel]]." if path else f"There is no {DEFAULT_CONFIG} here.",
            "Give --config a file with a [[wheel]] table for each wheel, as in docs/cluster.md.",
        )
    variables = list(_read_variables())
    wheels = [
        (own, place)
        for own in tables or [[]]
        for place in range(len(_pythons(common + variables + own)) or 1)
    ]
    if len(wheels) > WHEEL_LIMIT:
        raise RefitError(f"{path} asks for more than the limit of {WHEEL_LIMIT} wheels.", "Split it.")
    given = [
        list(_with_python(common + variables + own + _read_flags(flags), place)) for own, place in wheels
    ]
    _stated(each for one in given for each in one)  # To refuse with the problems of all wheels at once.
    found = []
    for number, ((own, place), all_given) in enumerate(zip(wheels, given, strict=True), 1):
        asked = _settings(_stated(_with_python(common + own, place)), path).request
        found.append(_settings(_stated(all_given), path, Entry(os.path.realpath(path), number, asked)))
    return found
