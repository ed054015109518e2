"""Turns a function into an Invoke task that fails with a message, never a traceback."""

from __future__ import annotations

import errno
import functools
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

from invoke.exceptions import Exit
from invoke.tasks import Task

# Help for the flags that several tasks share.
SHARED_HELP = {
    "config": "TOML file of settings (default: tf-refit.toml, if present)",
    "cuda": "CUDA toolkit to use: a directory, or the version of an installed one",
    "cudnn": "cuDNN to use: a directory, or the version of an installed one",
    "json": "print the result as JSON",
    "python": "the Python that TensorFlow is for (default: the one on PATH)",
    "snapshot": "use a saved snapshot instead of this machine",
    "source": "TensorFlow source: a directory, an archive, or a git or archive URL",
    "tag": "TensorFlow release, like v2.14.1",
}


def _advice(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some space (`tf-refit clean`), or set TFREFIT_HOME to a larger disk, and run this again."
    return "Check that the path exists and that you may use it. TFREFIT_HOME moves tf-refit's own files."


def _guarded(body: Callable[..., bool | None], *arguments: Any, **flags: Any) -> None:
    from tfrefit.core.console import say
    from tfrefit.core.errors import EXIT_FINDING, EXIT_INTERRUPTED, EXIT_REFUSED, RefitError

    # A scheduler's SIGTERM must stop our children just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        if arguments[0].config.run.dry:
            raise RefitError("Invoke's --dry would hold nothing back.", "Use `configure --dry-run`.")
        if body(*arguments, **flags) is False:
            raise Exit(code=EXIT_FINDING)
    except RefitError as error:
        say(f"error: {error}")
        raise Exit(code=error.exit_code) from error
    except BrokenPipeError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Exit(code=EXIT_FINDING) from error
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        say(f"error: {error.strerror or error}{place}\n  next: {_advice(error)}")
        raise Exit(code=EXIT_REFUSED) from error
    except KeyboardInterrupt as error:
        say("Interrupted. Finished work is kept: run the same command to continue.")
        raise Exit(code=EXIT_INTERRUPTED) from error


def command(*, repeatable: Sequence[str] = (), **flag_help: str) -> Callable[[Callable[..., Any]], Task[Any]]:
    """Keyword arguments give the help for flags. A task that returns False exits with 1."""

    def decorate(body: Callable[..., bool | None]) -> Task[Any]:
        @functools.wraps(body)
        def guarded(*arguments: Any, **flags: Any) -> None:
            _guarded(body, *arguments, **flags)

        flags = body.__code__.co_varnames[1 : body.__code__.co_argcount]
        texts = {flag: (SHARED_HELP | flag_help)[flag] for flag in flags}
        return Task(guarded, help=texts, iterable=repeatable, positional=[], auto_shortflags=False)

    return decorate
