"""The tables, templates and patches that ship with the tool."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import tomli

from tfrefit.core.documents import from_plain

if TYPE_CHECKING:
    from jinja2 import Environment

T = TypeVar("T")
_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the data inside the package; a checkout holds it at the top.
_DATA_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent.parent
CONFIGS = _DATA_ROOT / "configs"
PATCHES = _DATA_ROOT / "patches"


@cache
def _table(name: str, kind: Any) -> Any:
    return from_plain(tomli.loads((CONFIGS / f"{name}.toml").read_text(encoding="utf-8")), kind)


def load_table(name: str, kind: type[T]) -> T:
    """`configs/NAME.toml` as a dataclass, read once."""
    return cast(T, _table(name, cast(Any, kind)))


@cache
def _templates() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape  # Slow to import.

    return Environment(
        loader=FileSystemLoader(CONFIGS / "templates"),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **values: object) -> str:
    """Fills `configs/templates/TEMPLATE`. Values are escaped in `.html.j2` templates only."""
    return _templates().get_template(template).render(values)
