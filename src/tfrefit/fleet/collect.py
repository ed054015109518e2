"""Collects snapshots with the system's ssh. Nothing is installed or left on the hosts."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from multiprocessing.pool import ThreadPool
from pathlib import Path

from tfrefit.core.console import say
from tfrefit.core.errors import Problem, RefitError
from tfrefit.core.process import pasteable, run
from tfrefit.fleet.hosts import Host
from tfrefit.fleet.model import Absent
from tfrefit.machine.snapshot import Snapshot, parse_snapshot

PARALLEL = 16
TIMEOUT_SECONDS = 120
_SSH_FAILED = 255
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=15", "ClearAllForwardings=yes")


@dataclass(frozen=True)
class Ssh:
    config: Path | None = None
    python: str | None = None  # On the hosts.

    def __post_init__(self) -> None:
        if not shutil.which("ssh"):
            raise RefitError("There is no ssh on PATH.", "Install OpenSSH's client, or use --machines alone.")
        if self.config and not self.config.is_file():
            raise RefitError(f"There is no ssh config file at {self.config}.", "Check the path.")
        # No quoting means the same to sh, csh and cmd.exe, so only what needs none is taken.
        if self.python and not re.fullmatch(r"[\w/~.][\w/~.:+-]*", self.python, re.ASCII):
            raise RefitError(
                f"--remote-python {self.python!r} would be read by the hosts' shells.",
                "Give a name or a path with forward slashes and no spaces, like /opt/conda/bin/python.",
            )

    def command(self, host: Host) -> list[str]:
        return [
            *("ssh", "-T", *(f"-o{option}" for option in _OPTIONS)),
            *(("-F", str(self.config)) if self.config else ()),
            *(("-l", host.user) if host.user else ()),
            *(("-p", str(host.port)) if host.port else ()),
            *("--", host.name),
        ]

    def remote_commands(self) -> list[str]:
        """Lists the commands to try. A login shell is first, since modules put CUDA on the search path."""
        pythons = [self.python] if self.python else ["python3", "python", "py -3"]
        # The first `exec` fails on Windows, where bash would start WSL and describe that instead.
        return [f'exec bash -lc "exec {pythons[0]} -"', *(f"{python} -" for python in pythons)]


def _last_line(text: str) -> str:
    line = (text.strip().splitlines() or ["it said nothing"])[-1][:300]
    return "".join(character for character in line if character.isprintable()).rstrip(".")


def _snapshot_of(host: Host, ssh: Ssh, collector: bytes) -> Snapshot:
    complaints = []
    for remote in ssh.remote_commands():
        finished = run([*ssh.command(host), remote], stdin=collector, timeout=TIMEOUT_SECONDS)
        if finished.code == _SSH_FAILED:
            raise RefitError(
                f"ssh cannot reach {host}: {_last_line(finished.stderr)}.",
                f"Check that this works with no question asked: {pasteable([*ssh.command(host), 'exit'])}",
            )
        # A profile may print before and after the snapshot.
        starts = [match.start() for match in re.finditer(r'^\{\s*"', finished.stdout, re.MULTILINE)]
        if finished.code == 0 and starts:
            text = finished.stdout[starts[-1] : finished.stdout.rfind("}") + 1]
            return replace(parse_snapshot(text, f"from {host}"), name=str(host))
        complaints.append(_last_line(finished.stderr))
    raise RefitError(
        f"The collector did not run on {host}: {complaints[1]}.",
        "It needs Python 3.5 or later there; name that with --remote-python.",
    )


def collect(hosts: Sequence[Host], ssh: Ssh) -> tuple[list[Snapshot], list[Absent]]:
    """Collects a snapshot from each host, named as the host is in the list."""
    collector = files("tfrefit.machine").joinpath("collector.py").read_bytes()

    def ask(host: Host) -> Snapshot | Absent:
        try:
            return _snapshot_of(host, ssh, collector)
        except RefitError as error:
            return Absent(str(host), Problem(error.cause, error.next_step))

    snapshots: list[Snapshot] = []
    absent: list[Absent] = []
    # Unlike an executor's, this pool's threads do not hold up Ctrl-C.
    with ThreadPool(min(PARALLEL, len(hosts))) as pool:
        for number, answer in enumerate(pool.imap(ask, hosts), 1):
            if isinstance(answer, Absent):
                absent.append(answer)
                say(f"[{number}/{len(hosts)}] {answer.problem.cause}")
            else:
                snapshots.append(answer)
                say(f"[{number}/{len(hosts)}] Collected {answer.name}")
    return snapshots, absent
