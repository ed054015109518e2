"""Puts JSON as people and their tools write it into the one spelling that msgspec converts.

A ValueError names the value's place.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, cast

from msgspec import NODEFAULT, inspect

from tfrefit.core.errors import nearest

TEXT_LIMIT = 32_767  # The longest that Windows allows a path or a variable to be.
NESTING_LIMIT = 16
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_UNKNOWN = ("", "n/a", "[n/a]", "unknown")


def line(value: Any, place: str) -> Any:
    """Text or a number as trimmed text. Anything else is left for msgspec to judge."""
    if type(value) not in (str, int):
        return value
    text = str(value).strip()
    if not text.isprintable() and _CONTROL.search(text):
        raise ValueError(f"{place} holds a control character: {text[:200]!r} (write a backslash as \\\\)")
    if len(text) > TEXT_LIMIT:
        raise ValueError(f"{place} is longer than the limit of {TEXT_LIMIT} characters")
    return text


def lines(values: Iterable[Any], place: str) -> list[Any]:
    """Checks them all at once, and one by one only to name the culprit."""
    values = list(values)
    with suppress(TypeError):
        if len(whole := "".join(values)) <= TEXT_LIMIT and whole.isprintable():
            return list(map(str.strip, values))
    return [line(value, place) for value in values]


def _squeeze(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())


@lru_cache(maxsize=256)
def _meanings(key: str, known: tuple[str, ...]) -> tuple[str | None, str | None]:
    """The known key that this one is another spelling of, and the one that it may be a slip for."""
    squeezed = _squeeze(key[:100])
    # A key of the user's own, like "hostname", seldom begins as the one that it resembles.
    alike = {_squeeze(real): real for real in known if squeezed.startswith(real[0])}
    return alike.get(squeezed), alike.get(nearest(squeezed, alike) or "")


def _check_nesting(value: object, place: str, depth: int = 1) -> None:
    if isinstance(value, (dict, list)):
        if depth >= NESTING_LIMIT:
            raise ValueError(f"{place} is nested deeper than the limit of {NESTING_LIMIT} levels")
        for item in value.values() if isinstance(value, dict) else value:
            _check_nesting(item, place, depth + 1)


Spellings = Mapping[str, Callable[[Any], Any]]  # By a field's name: what rewrites its value.


@cache
def _fields(record: type) -> tuple[dict[str, inspect.Type], dict[str, Any]]:
    """The type of each field that a file may give, and the defaults."""
    fields = cast(inspect.DataclassType, inspect.type_info(record)).fields
    types = {field.name: field.type for field in fields if field.name != "extra"}
    return types, {field.name: field.default for field in fields if field.default is not NODEFAULT}


def _record(value: dict[str, Any], kind: inspect.DataclassType, place: str, spellings: Spellings) -> Any:
    """Keys that the dataclass lacks go under "extra"."""
    prefix = f"{place}." if place else ""
    types, defaults = _fields(kind.cls)
    given: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for key, item in value.items():
        name = key if key in types else _meanings(key, tuple(types))[0]
        if name in given:
            raise ValueError(f"{prefix}{name} is given twice")
        (given if name else extra)[name or key] = item
    for key, item in extra.items():
        meant = _meanings(key, tuple(types))[1]
        if meant and meant not in given:
            raise ValueError(f"there is no key {prefix + key[:60]!r}; the nearest is {meant!r}")
        _check_nesting(item, repr(prefix + key[:60]))
    # msgspec would leave a default unset, and then out of the JSON that it writes.
    known = defaults | {"extra": extra}
    for name, item in given.items():
        if not (item is None or (isinstance(item, str) and item.strip().lower() in _UNKNOWN)):
            tidy = respelt(item, types[name], prefix + name, spellings)
            known[name] = spellings[name](tidy) if name in spellings else tidy
    return known


def respelt(value: Any, kind: inspect.Type, place: str, spellings: Spellings) -> Any:
    if isinstance(kind, inspect.UnionType):  # X | None
        kind = kind.types[0]
    if isinstance(kind, inspect.VarTupleType):
        # PowerShell's ConvertTo-Json writes a list of one as the item alone.
        items = value if isinstance(value, list) else [value]
        if isinstance(kind.item_type, inspect.StrType):
            return lines(items, place)
        return [respelt(item, kind.item_type, f"{place}[{n}]", spellings) for n, item in enumerate(items)]
    if isinstance(value, dict) and isinstance(kind, inspect.DataclassType):
        return _record(value, kind, place, spellings)
    if isinstance(value, dict) and isinstance(kind, inspect.DictType):
        texts: Iterable[Any] = value.values()
        if isinstance(kind.value_type, inspect.StrType):  # The others hold the text of files.
            value = {name: text for name, text in value.items() if text is not None}
            texts = lines(value.values(), f"a value in {place}")
        return dict(zip(lines(value, f"a name in {place}"), texts, strict=True))
    return line(value, place)
