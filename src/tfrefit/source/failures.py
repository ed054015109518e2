"""Failed downloads that callers tell apart."""

from tfrefit.core.errors import RefitError


class NotFound(RefitError):
    """The server answered, and has no such file."""


class WrongHash(RefitError):
    """The file arrived, and is not the expected one."""
