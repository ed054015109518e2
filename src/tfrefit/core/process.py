"""Runs programs from argument lists, and leaves no child behind."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.files import make_directory
from tfrefit.core.secrets import redact

Command = Sequence[str | Path]
GRACE_SECONDS = 20
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


def cmd_word(word: str) -> str:
    """For cmd.exe. list2cmdline serves programs, and leaves & , ; ( ) bare for the shell to act on."""
    if re.fullmatch(r"[\w.:\\/=+-]+", word):
        return word
    # cmd.exe expands %NAME% even inside quotes, but not across a ^.
    inside = re.sub(r'(\\+)(?=["%]|$)', r"\1\1", word).replace('"', '""').replace("%", '"^%"')
    return f'"{inside}"'


def pasteable(command: Command, *, windows: bool = os.name == "nt") -> str:
    words = [str(word) for word in command]
    return redact(" ".join(map(cmd_word, words)) if windows else shlex.join(words))


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Interrupts the child's whole group, and kills what is left after a grace period."""
    if sys.platform == "win32":
        with suppress(OSError, subprocess.TimeoutExpired, KeyboardInterrupt):
            child.send_signal(signal.CTRL_BREAK_EVENT)
            child.wait(GRACE_SECONDS)
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True, check=False)
    else:
        with suppress(OSError, subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(child.pid, signal.SIGINT)
            child.communicate(timeout=GRACE_SECONDS)
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _die_with_parent() -> Callable[[], object] | None:
    """A hook after which Linux interrupts the child even if we are killed outright."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl, set_parent_death_signal = ctypes.CDLL(None).prctl, 1

    def hook() -> None:
        # Bazel stops its actions on SIGINT, and leaves them running on SIGTERM.
        prctl(set_parent_death_signal, int(signal.SIGINT))
        # As a shell's background job we ignore Ctrl-C, but the child must still obey `_stop`.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return hook


@contextmanager
def _interrupts_put_off() -> Iterator[None]:
    """Ctrl-C, and any signal that stands for it, takes effect at the end. A second one does not wait."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else set()
    interrupts = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
    arrived = []

    def put_off(number: int, _: object) -> None:
        arrived.append(number)
        signal.signal(number, signal.default_int_handler)

    try:
        for number in interrupts:
            signal.signal(number, put_off)
        yield
    finally:
        for number in interrupts:
            signal.signal(number, signal.default_int_handler)
        if arrived:
            raise KeyboardInterrupt


@contextmanager
def started(
    command: Command,
    cwd: Path | None,
    env: Mapping[str, str] | None,
    stderr: int,
    before_exec: Callable[[], object] | None = None,
    stdout: IO[Any] | None = None,
    stdin: int = subprocess.DEVNULL,
) -> Iterator[subprocess.Popen[bytes]]:
    with ExitStack() as on_exit:
        with _interrupts_put_off():  # The child runs before Popen returns, and nobody could stop it.
            try:
                child = subprocess.Popen(
                    [str(word) for word in command],
                    cwd=cwd,
                    env=env,
                    stdin=stdin,
                    stdout=stdout or subprocess.PIPE,
                    stderr=stderr,
                    start_new_session=True,
                    preexec_fn=before_exec,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except OSError as error:
                raise RefitError(
                    f"Cannot run {command[0]}: {error.strerror}.",
                    "Install it, or check its path and permissions.",
                ) from error
            on_exit.enter_context(child)
            on_exit.push(lambda failure, *_: _stop(child) if failure else None)
        yield child


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
) -> Finished:
    """Runs to the end and keeps the output. `env` replaces the whole environment."""
    source = subprocess.PIPE if stdin else subprocess.DEVNULL
    try:
        with started(command, cwd, env, subprocess.PIPE, stdin=source) as child:
            stdout, stderr = child.communicate(stdin, timeout)
    except subprocess.TimeoutExpired as error:
        raise StepFailed(
            f"{Path(command[0]).name} did not finish within {timeout:g} s.",
            f"Try it by hand: {pasteable(command)}",
        ) from error
    return Finished(child.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def hand_over(command: Command, *, cwd: Path, env: Mapping[str, str]) -> int:
    """Gives the terminal to a program until it ends. Ctrl-C is then that program's."""
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call([str(word) for word in command], cwd=cwd, env=env)
    finally:
        signal.signal(signal.SIGINT, before)


def run_or_fail(
    command: Command,
    purpose: str,
    next_step: str,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Returns stdout. `purpose` completes the sentence "Could not ..."."""
    finished = run(command, cwd=cwd, env=env)
    if finished.code:
        tail = "".join(f"\n  {line}" for line in finished.output.strip().splitlines()[-15:])
        raise StepFailed(f"Could not {purpose}. `{pasteable(command)}` said:{tail}", next_step)
    return finished.stdout


def stream(
    command: Command,
    log: Path,
    on_line: Callable[[str], None],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdout: IO[Any] | None = None,
    intercept: Callable[[str], bool] = lambda line: False,
) -> int:
    """Runs a long program, appending its redacted output to `log`, and returns its exit code.

    With a file for `stdout`, only stderr is logged. `intercept` gets each line first, and may keep it.
    """
    make_directory(log.parent)
    with log.open("a", encoding="utf-8", buffering=1) as record:
        record.write(f"$ {pasteable(command)}\n")
        errors = subprocess.PIPE if stdout else subprocess.STDOUT
        with started(command, cwd, env, errors, _die_with_parent(), stdout) as child:
            pipe = child.stdout or child.stderr
            assert pipe
            while raw := pipe.readline(_LONGEST_LINE):
                if not intercept(line := raw.decode(errors="replace").rstrip("\r\n")):
                    record.write((line := redact(line)) + "\n")
                    on_line(line)
            return child.wait()
