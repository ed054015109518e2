"""Whose code a Bazel label names: TensorFlow's, or a dependency's."""

from __future__ import annotations

from tfrefit.core.data import load_table


def tensorflow_repositories() -> list[str]:
    """The external repositories that hold TensorFlow's own code."""
    return load_table("repositories", dict[str, list[str]])["tensorflow"]


def dependency_of(label: str) -> str | None:
    """The dependency that a label is in. None for TensorFlow's own code."""
    repository = label.partition("//")[0].lstrip("@")
    return repository if repository and repository not in tensorflow_repositories() else None
