"""Bazel's remote cache and remote execution: their addresses, their health and their flags."""

from __future__ import annotations

import math
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from tfrefit.build.credentials import VARIABLES, authorization, credential_helper
from tfrefit.build.flags import flags_for
from tfrefit.build.plan import Plan
from tfrefit.core.console import say, warn
from tfrefit.core.errors import Problem

TOOLCHAIN_PROPERTY = "tfrefit-toolchain"
_PORTS = {"grpc": 80, "grpcs": 443, "http": 80, "https": 443}
_SCHEMES = {"cache": tuple(_PORTS), "executor": ("grpc", "grpcs")}
_ADDRESS = re.compile(
    r"\w+://(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[\w:.]+\])(?::\d+)?(?:/[\w./~%+=-]*)?", re.ASCII
)
_LONGEST_ADDRESS = 2000
_HELPER_SCOPE = re.compile(r"[a-z0-9.-]+")  # Bazel refuses any other.
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}")
_COMPLAINT = re.compile(r"(?i)(?:WARNING|ERROR): .*?((?:remote cache|remote execution|query remote).*)")
_DENIED = re.compile(r"\b40[13] [A-Z]|UNAUTHENTICATED|PERMISSION_DENIED")
_SUMMARY = re.compile(r"INFO: (\d+ process(?:es)?: .*)")
# Bazel names a running action if it has one, and marks one that is only queued.
_PROGRESS = re.compile(r"\[([\d,]+) / [\d,]+\] (\[Sched\] )?")
_SECONDS_QUEUED = 300
_ANSWER_SECONDS = 10
_SECONDS_BETWEEN_PROBES = 30


class ServiceHung(Exception):
    """A service does no work, and each further action would wait for it. The argument says what was seen."""


@dataclass(frozen=True)
class Service:
    role: str  # "cache" or "executor"
    scheme: str
    authority: str
    host: str
    port: int
    path: str

    @property
    def url(self) -> str:
        """As Bazel takes it. A gRPC address's path names the instance, which has its own flag."""
        return f"{self.scheme}://{self.authority}" + (f"/{self.path}" if self.path and self.is_http else "")

    @property
    def is_http(self) -> bool:
        return self.scheme.startswith("http")


def _service(role: str, url: str) -> Service | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        well_formed = len(url) <= _LONGEST_ADDRESS and _ADDRESS.fullmatch(url) and parts.port != 0
        if well_formed and parts.scheme in _SCHEMES[role] and parts.hostname:
            port = parts.port or _PORTS[parts.scheme]
            return Service(
                role, parts.scheme, parts.netloc.lower(), parts.hostname, port, parts.path.strip("/")
            )
    return None


def address_problems(cache: str | None, executor: str | None) -> Iterator[Problem]:
    services = []
    for role, url in (("cache", cache), ("executor", executor)):
        if url is None:
            continue
        if "@" in url or "?" in url:
            yield Problem(
                f"--remote-{role} holds credentials, which would be stored.", f"Put them in {VARIABLES}."
            )
        elif service := _service(role, url):
            services.append(service)
        else:
            yield Problem(
                f"--remote-{role} {url[:200]} is not an address that Bazel can use.",
                f"Write SCHEME://HOST:PORT, where SCHEME is one of {', '.join(_SCHEMES[role])}.",
            )
    if len(services) == 2 and services[0].is_http:
        yield Problem("Bazel cannot use an HTTP cache with remote execution.", "Leave out --remote-cache.")
    elif len({service.path for service in services}) > 1:
        yield Problem(
            "The remote cache and the executor name different instances, and Bazel takes only one.",
            "End both addresses with the same /INSTANCE, or leave out --remote-cache.",
        )


def _unreachable(service: Service) -> OSError | None:
    """A frozen server still accepts connections, so this waits for a reaction, in whatever protocol."""
    try:
        with socket.create_connection((service.host, service.port), _ANSWER_SECONDS) as connection:
            connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
            connection.recv(1)
    except ConnectionResetError:
        return None
    except OSError as error:
        return error
    return None


def usable_services(plan: Plan) -> list[Service]:
    """Those of the plan that its Bazel can use and that answer now. The others get a warning."""
    usable = []
    for role, url in (("cache", plan.remote_cache), ("executor", plan.remote_executor)):
        if not (service := url and _service(role, url)):
            continue
        if not flags_for(plan.bazel, f"remote_{role}", url=url):
            warn(f"Bazel {plan.bazel.version} is too old for a remote {role}; building without {url}.")
        elif error := _unreachable(service):
            warn(f"{url} does not answer ({error.strerror or error}); building without it.")
        else:
            usable.append(service)
    return usable


def _hosts_to_authorize(plan: Plan, services: Sequence[Service]) -> Iterator[str]:
    for service in services:
        if not flags_for(plan.bazel, "credential_helper", path=""):
            warn(
                f"Bazel {plan.bazel.version} would log the credentials, so it does not get them. "
                f"Put the user and password for {service.host} in ~/.netrc."
            )
        elif not _HELPER_SCOPE.fullmatch(service.host):
            warn(f"Bazel sends credentials to a plain host name or an IPv4 address, not {service.host}.")
        else:
            if not (service.scheme.endswith("s") or _LOOPBACK.fullmatch(service.host)):
                warn(f"The credentials travel unencrypted to {service.url}; {service.scheme}s:// is safer.")
            yield service.host


@contextmanager
def remote_flags(plan: Plan, services: Sequence[Service]) -> Iterator[list[str]]:
    """The credentials can be had only inside this block."""
    flags = flags_for(plan.bazel, "remote_patience") if services else []
    for service in services:
        flags += flags_for(plan.bazel, f"remote_{service.role}", url=service.url)
        if service.path and not service.is_http:
            flags.append(f"--remote_instance_name={service.path}")
        if service.role == "executor":
            say(f"Remote actions wait for a worker that offers {TOOLCHAIN_PROPERTY}={plan.toolchain_digest}")
    header = authorization() if services else None
    if not header or not (hosts := sorted(set(_hosts_to_authorize(plan, services)))):
        yield flags
        return
    with credential_helper(plan.work / "credentials", header) as helper:
        # Scoped to the hosts: Bazel also offers a helper's headers to download sites.
        for host in hosts:
            flags += flags_for(plan.bazel, "credential_helper", path=f"{host}={helper}")
        yield flags


def queue_watcher(plan: Plan, services: Sequence[Service]) -> Callable[[str], None]:
    """Takes each line of Bazel's output. Raises ServiceHung if actions are only queued, for minutes."""
    executor = next((service for service in services if service.role == "executor"), None)
    since: dict[str, float] = {}  # By the number of finished actions.

    def watch(line: str) -> None:
        if not (executor and (progress := _PROGRESS.match(line))):
            return
        if not progress[2]:
            since.clear()
        elif time.monotonic() - since.setdefault(progress[1], time.monotonic()) >= _SECONDS_QUEUED:
            offer = f"{TOOLCHAIN_PROPERTY}={plan.toolchain_digest}"
            raise ServiceHung(f"No worker of {executor.url} that offers {offer} has taken an action")

    return watch


def remote_watcher(services: Sequence[Service]) -> Callable[[str], None]:
    """Takes each line of Bazel's output, and tells the user what the services did. May raise ServiceHung."""
    last_probe = -math.inf

    def watch(line: str) -> None:
        nonlocal last_probe
        if services and (summary := _SUMMARY.match(line)):
            say(f"Bazel ran {summary[1]}")
        if not services or not (complaint := _COMPLAINT.match(line)):
            return
        if last_probe == -math.inf:
            advice = f"\n  Check {VARIABLES}." if _DENIED.search(line) else ""
            warn(f"This build may be slower, since Bazel says: {complaint[1][:300]}{advice}")
        if time.monotonic() - last_probe > _SECONDS_BETWEEN_PROBES:
            for service in services:
                # A refused connection costs no time, and Bazel uses the service again when it is back.
                if (error := _unreachable(service)) and not isinstance(error, ConnectionRefusedError):
                    raise ServiceHung(f"{service.url} has stopped answering")
            last_probe = time.monotonic()

    return watch
