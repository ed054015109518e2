"""Release tags, as people write them and as the repository spells them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.version import Version

from tfrefit.core.errors import RefitError
from tfrefit.core.versions import by_nearness, version_or_none

_NEAR_COUNT = 5


def near_tags(text: str, known_tags: Iterable[str]) -> str:
    """A sentence that offers the known tags closest in number, or nothing if none is known."""
    tags = {Version(tag): tag for tag in known_tags}
    wanted = version_or_none(".".join(re.findall(r"[0-9]{1,6}", text)[:3])) or max(tags, default=Version("0"))
    near = [tags[version] for version in by_nearness(wanted, tags)[:_NEAR_COUNT]]
    return f"The nearest known tags are {', '.join(near)}. " if near else ""


def canonical_tag(text: str, known_tags: Iterable[str] = ()) -> str:
    """`2.15.0rc1` and ` V2.15.0-RC1 ` are both v2.15.0-rc1."""
    version = version_or_none(text)
    if not version or len(version.release) != 3 or not re.fullmatch(r"[\d.]+((a|b|rc)\d+)?", str(version)):
        raise RefitError(
            f"{text[:100]!r} is not a TensorFlow release tag.",
            near_tags(text, known_tags) + "Write all three numbers, like v2.14.1.",
        )
    if not version.pre:
        return f"v{version}"
    stage, number = version.pre
    return f"v{version.base_version}-{ {'a': 'alpha', 'b': 'beta'}.get(stage, stage) }{number}"


def check_tag(tag: str | None, version: Version, origin: object) -> None:
    """Newer trees do not record that they are a release candidate, so a plain number fits its candidates."""
    if tag and (Version(tag).release != version.release or version.pre not in (None, Version(tag).pre)):
        raise RefitError(
            f"{origin} holds TensorFlow {version}, not {tag}.",
            f"Use the source of {tag}, or ask for the tag v{version}.",
        )
