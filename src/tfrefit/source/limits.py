"""Limits on what is downloaded, unpacked or copied. TensorFlow 2.14 has 32,000 members and 0.3 GiB."""

from __future__ import annotations

from dataclasses import dataclass

from tfrefit.core.errors import RefitError
from tfrefit.core.files import GIB, MIB, human_size

DOWNLOAD_BYTES = 2 * GIB
TREE_BYTES = 4 * GIB
TREE_MEMBERS = 300_000
TREE_DEPTH = 64
NAME_LENGTH = 1024
INDEX_BYTES = 32 * MIB  # A zip's directory, or one tar header.
TEXT_BYTES = 16 * MIB  # One file of a tree that is read as text.


def past_limit(subject: object, what: str) -> RefitError:
    return RefitError(
        f"{subject} is past the limit of {what}.", "Check that it holds the source and nothing else."
    )


@dataclass
class Tally:
    """Counts a tree's members as they come, and refuses at the first one past a limit."""

    subject: object
    members: int = 0
    size: int = 0

    def add(self, name: str, size: int) -> None:
        self.members += 1
        self.size += max(size, 0)
        if self.members > TREE_MEMBERS:
            raise past_limit(self.subject, f"{TREE_MEMBERS:,} members")
        if self.size > TREE_BYTES:
            raise past_limit(self.subject, f"{human_size(TREE_BYTES)} of files")
        if name.count("/") >= TREE_DEPTH:
            raise past_limit(self.subject, f"{TREE_DEPTH} nested directories")
        if len(name) > NAME_LENGTH:
            raise past_limit(self.subject, f"{NAME_LENGTH} characters in a name")
