"""Reads JSON values as people and their tools write them. A ValueError names the value's place."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, TypeVar

from packaging.version import Version

from tfrefit.core.versions import split_list, version_or_none

T = TypeVar("T")
Reader = Callable[[Any, str], T]
TEXT_LIMIT = 32_767  # The longest that Windows allows a path or a variable to be.
NESTING_LIMIT = 16
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_VERSION = re.compile(r"[vV]?([0-9]{1,9}(?:\.[0-9]{1,9}){0,5})(?:[-+~_ ]|[a-z]+[0-9]|$)")
_UNKNOWN = ("", "n/a", "[n/a]", "unknown")


def _kind(value: object) -> str:
    if isinstance(value, (dict, list)):
        return "an object" if isinstance(value, dict) else "a list"
    return repr(value)[:60]


def is_unknown(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _UNKNOWN)


def line(value: object, place: str) -> str:
    if not isinstance(value, (str, int)) or isinstance(value, bool):
        raise ValueError(f"{place} must be text or a number, not {_kind(value)}")
    text = str(value).strip()
    if not text.isprintable() and _CONTROL.search(text):
        raise ValueError(f"{place} holds a control character: {text[:200]!r} (write a backslash as \\\\)")
    if len(text) > TEXT_LIMIT:
        raise ValueError(f"{place} is longer than the limit of {TEXT_LIMIT} characters")
    return text


def version(value: object, place: str) -> Version:
    """Drops what distributions append, as in 2.35-0ubuntu3 and 3.11.0rc1."""
    match = _VERSION.match(line(value, place))
    parsed = version_or_none(match[1]) if match else None
    if parsed is None:
        raise ValueError(f"{place} must be a version like 1.2.3, not {_kind(value)}")
    return parsed


def count(value: object, place: str) -> int:
    match = re.fullmatch(r"([0-9]{1,18})(?:\.0+)?", line(value, place))
    if not match or not int(match[1]):
        raise ValueError(f"{place} must be a whole number above 0, not {_kind(value)}")
    return int(match[1])


def truth(value: object, place: str) -> bool:
    if str(value).strip().lower() not in ("true", "false"):
        raise ValueError(f"{place} must be true or false, not {_kind(value)}")
    return str(value).strip().lower() == "true"


def one_of(spellings: Mapping[str, str]) -> Reader[str]:
    def read(value: object, place: str) -> str:
        word = line(value, place).lower()
        if word not in spellings:
            raise ValueError(
                f"{place} must be {' or '.join(sorted(set(spellings.values())))}, not {word[:60]!r}"
            )
        return spellings[word]

    return read


def list_of(read_item: Reader[T]) -> Reader[tuple[T, ...]]:
    def read(value: object, place: str) -> tuple[T, ...]:
        # PowerShell's ConvertTo-Json writes a list of one as the item alone.
        items = value if isinstance(value, list) else [value]
        return tuple(read_item(item, f"{place}[{index}]") for index, item in enumerate(items))

    return read


def words(value: object, place: str) -> list[str]:
    return split_list(" ".join(lines(value if isinstance(value, list) else [value], place)))


def table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{place} must be an object, not {_kind(value)}")
    return value


def lines(values: Iterable[Any], place: str) -> list[str]:
    """Checks them all at once, and one by one only to name the culprit."""
    values = list(values)
    with suppress(TypeError):
        if len(whole := "".join(values)) <= TEXT_LIMIT and whole.isprintable():
            return list(map(str.strip, values))
    return [line(value, place) for value in values]


def lines_by_name(value: object, place: str) -> dict[str, str]:
    given = {name: text for name, text in table(value, place).items() if text is not None}
    return dict(
        zip(lines(given, f"a name in {place}"), lines(given.values(), f"a value in {place}"), strict=True)
    )


def _squeeze(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())


def _likeness(key: str, real: str) -> float:
    return SequenceMatcher(None, key, real).ratio()


def _resembles(key: str, real: str) -> bool:
    shorter, longer = sorted((key, real), key=len)
    return (
        sorted(key) == sorted(real)
        or (len(shorter) >= 4 and longer.startswith(shorter))
        or _likeness(key, real) >= 0.75
    )


@lru_cache(maxsize=256)
def _meanings(key: str, known: tuple[str, ...]) -> tuple[str | None, str | None]:
    """The known key that this one is another spelling of, and the one that it may be a slip for."""
    squeezed = _squeeze(key[:100])
    exact = next((real for real in known if _squeeze(real) == squeezed), None)
    near = (real for real in known if _resembles(squeezed, _squeeze(real)))
    return exact, max(near, key=lambda real: _likeness(squeezed, _squeeze(real)), default=None)


def check_nesting(value: object, place: str, depth: int = 1) -> None:
    if isinstance(value, (dict, list)):
        if depth >= NESTING_LIMIT:
            raise ValueError(f"{place} is nested deeper than the limit of {NESTING_LIMIT} levels")
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, place, depth + 1)


def record(
    value: object, place: str, readers: Mapping[str, Reader[Any]], required: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """An object's known keys, read, and its other keys, as they are."""
    prefix = f"{place}." if place else ""
    given: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for key, item in table(value, place or "the top level").items():
        name = key if key in readers else _meanings(key, tuple(readers))[0]
        if name in given:
            raise ValueError(f"{prefix}{name} is given twice")
        (given if name else others)[name or key] = item
    for key, item in others.items():
        meant = _meanings(key, tuple(readers))[1]
        if meant and meant not in given:
            raise ValueError(f"there is no key {prefix + key[:60]!r}; the nearest is {meant!r}")
        check_nesting(item, repr(prefix + key[:60]))
    known = {name: readers[name](item, prefix + name) for name, item in given.items() if not is_unknown(item)}
    for name in required:
        if name not in known:
            raise ValueError(f"{prefix}{name} is missing")
    return known, others
