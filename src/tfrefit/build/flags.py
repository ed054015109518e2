"""Bazel's flags, in the spelling of the release in use."""

from __future__ import annotations

from tfrefit.core.data import load_table
from tfrefit.core.versions import within
from tfrefit.source.model import Bazel


def flags_for(bazel: Bazel, feature: str, **values: object) -> list[str]:
    """Empty where this Bazel lacks the feature."""
    spellings = load_table("bazel-flags", dict[str, dict[str, list[str]]])[feature]
    matching = (flags for releases, flags in spellings.items() if within(bazel.version, releases))
    return [flag.format(**values) for flag in next(matching, [])]
