"""Keeps a name of the Python interface where it was released."""

from tfrefit.releases import known_tags

__all__ = ["known_tags"]
