"""Real cache servers and a real worker, as child processes that end with their `with` block."""

import base64
import hashlib
import os
import shlex
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sandbox import parts
from sandbox.debian import MIRROR
from sandbox.store import part, pip_env, system_program
from tfrefit.build.remote import TOOLCHAIN_PROPERTY
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.files import write_file
from tfrefit.core.process import run_or_fail

LOOPBACK = "127.0.0.1"
# The last series that schedules jobs in SQLite; later ones need PostgreSQL.
BUILDGRID = "0.2.53"
_START_SECONDS = 180

_BUILDGRID_CONFIG = """\
server:
  - !channel
    address: "{address}"
    insecure-mode: true
authorization:
  method: none
monitoring:
  enabled: false
thread-pool-size: 1000
connections:
  - !sql-connection &sql
    connection-string: ""
    connection-timeout: 60
storages:
  - !disk-storage &blobs
    path: blobs
caches:
  - !lru-action-cache &actions
    storage: *blobs
    max-cached-refs: 1000000
    allow-updates: true
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    storage: *blobs
    action-cache: *actions
    property-set: !dynamic-property-set
      match-property-keys: [{toolchain_property}]
instances:
  - name: ""
    services:
      - !action-cache
        cache: *actions
      - !cas
        storage: *blobs
      - !bytestream
        storage: *blobs
      - !execution
        scheduler: *scheduler
"""

_NGINX_CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path incoming;
  proxy_temp_path incoming;
  fastcgi_temp_path incoming;
  uwsgi_temp_path incoming;
  scgi_temp_path incoming;
  server {{
    listen {address};
    root entries;
    dav_methods PUT;
    create_full_put_path on;
    client_max_body_size 0;
    log_not_found off;
    auth_basic {realm};
    auth_basic_user_file users;
  }}
}}
"""


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen
    directory: Path


def free_port(host: str = LOOPBACK, wanted: int = 0) -> int:
    try:
        with socket.create_server((host, wanted)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise RefitError(
            f"Cannot listen on {host}:{wanted}: {error}.", "Name another host or port."
        ) from error


def _listens(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=1):
        return True
    return False


@contextmanager
def _running(command: list, directory: Path, address: tuple[str, int] | None = None):
    """Yields the process once it listens at `address`. Its output goes to a log in `directory`."""
    name = Path(command[0]).name
    log = directory / f"{name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=directory,
            env=os.environ | {"TMPDIR": str(directory)},  # BuildGrid keeps its jobs in a temporary file.
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while address and not _listens(address):
            if process.poll() is not None or time.monotonic() > deadline:
                raise StepFailed(f"{name} did not start:\n{log.read_text()[-2000:]}", f"See {log}.")
            time.sleep(0.05)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def buildgrid(directory: Path, host: str = LOOPBACK, port: int = 0):
    """A gRPC cache and scheduler. It forgets its actions when it stops."""
    environment = pip_env(f"buildgrid-{BUILDGRID}", f"buildgrid=={BUILDGRID}", python=parts.python())
    port = free_port(host, port)
    config = _BUILDGRID_CONFIG.format(address=f"{host}:{port}", toolchain_property=TOOLCHAIN_PROPERTY)
    write_file(directory / "buildgrid.yml", config)
    command = [environment / "bin" / "bgd", "server", "start", "buildgrid.yml"]
    with _running(command, directory, (host, port)) as process:
        yield Server(f"grpc://{host}:{port}", process, directory)


def _user_line(user: str, password: str) -> str:
    salt = os.urandom(8)
    salted = hashlib.sha1(password.encode() + salt).digest() + salt
    return f"{user}:{{SSHA}}{base64.b64encode(salted).decode()}\n"


@contextmanager
def nginx(directory: Path, host: str = LOOPBACK, port: int = 0, login: tuple[str, str] | None = None):
    """An HTTP cache whose entries are files under `directory`. `login` is a user and a password."""
    program = system_program("nginx", "nginx-light")
    port = free_port(host, port)
    write_file(directory / "users", _user_line(*login) if login else "")
    (directory / "users").chmod(0o600)
    config = _NGINX_CONFIG.format(address=f"{host}:{port}", realm="cache" if login else "off")
    # Started by root, nginx would hand its folders to nobody.
    write_file(directory / "nginx.conf", ("user root;\n" if os.geteuid() == 0 else "") + config)
    command = [program, "-e", "stderr", "-p", directory, "-c", "nginx.conf"]
    with _running(command, directory, (host, port)) as process:
        yield Server(f"http://{host}:{port}", process, directory)


def _unpack_buildbox(directory: Path) -> None:
    """Debian has BuildBox only in sid, so it comes with sid's libraries and is started by sid's loader."""
    apt, root = directory / "apt", directory / "root"
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    write_file(apt / "sources.list", f"deb [signed-by={keyring}] {MIRROR} sid main\n")
    write_file(apt / "status", "")
    for folder in ("lists", "archives"):
        (apt / folder / "partial").mkdir(parents=True)
    places = {
        "Etc::SourceList": apt / "sources.list",
        "Etc::SourceParts": apt / "none",
        "State::Lists": apt / "lists",
        "State::status": apt / "status",
        "Cache": apt,
    }
    options = [f"-oDir::{name}={path}" for name, path in places.items()]
    for words in (["update"], ["install", "-y", "--download-only", "--no-install-recommends", "buildbox"]):
        run_or_fail(["apt-get", *options, *words], "fetch BuildBox", "This needs Debian's apt and keyring.")
    for package in apt.glob("archives/*.deb"):
        run_or_fail(["dpkg-deb", "-x", package, root], f"unpack {package.name}", "Check the free disk space.")
    [loader] = root.glob("usr/lib/*-linux-gnu/ld-linux-*")
    for name in ("buildbox-casd", "buildbox-worker", "buildbox-run-hosttools"):
        words = map(str, [loader, "--library-path", loader.parent, root / "usr" / "bin" / name])
        write_file(directory / name, f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', executable=True)


@contextmanager
def worker(directory: Path, url: str, toolchain_digest: str, jobs: int):
    """Runs, on this machine and unsandboxed, the actions that `url` holds for that toolchain."""
    buildbox = part("buildbox", _unpack_buildbox, size="0.3 GB")
    scheduler, port = url.replace("grpc", "http", 1), free_port()
    directory.mkdir(parents=True, exist_ok=True)
    storage = [buildbox / "buildbox-casd", f"--cas-remote={scheduler}", f"--bind={LOOPBACK}:{port}"]
    storage.append(directory.resolve() / "blobs")  # A relative path misplaces the actions' output folders.
    command = [
        buildbox / "buildbox-worker",
        f"--bots-remote={scheduler}",
        f"--cas-remote=http://{LOOPBACK}:{port}",
        f"--buildbox-run={buildbox / 'buildbox-run-hosttools'}",
        "--runner-arg=--staging-mode=copy-or-link",  # FUSE is not allowed everywhere.
        f"--concurrent-jobs={jobs}",
        *("--platform", f"{TOOLCHAIN_PROPERTY}={toolchain_digest}"),
    ]
    with _running(storage, directory, (LOOPBACK, port)), _running(command, directory) as process:
        yield Server(url, process, directory)
