"""The files that a user names for a command to write. None may be one that the command reads."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.home import typed_path


def file_to_write(flag: str, name: str | Path, inputs: Iterable[object] = ()) -> Path:
    """Returns the path to write, and refuses one that is among the inputs. Call it before the work."""
    path = typed_path(name)
    if not str(name).strip() or (path.exists() and not path.is_file()):
        raise RefitError(f"{flag} {str(name)!r} is not a file's name.", f"Give {flag} the file to write.")
    for each in inputs if path.exists() else ():
        with suppress(OSError):
            if isinstance(each, (str, Path)) and path.samefile(os.path.expanduser(each)):
                raise RefitError(
                    f"{flag} {name} would overwrite {each}, which this command reads.",
                    f"Give {flag} another file's name.",
                )
    return path
