"""Bazel's remote cache and remote execution: addresses, credentials and flags."""

from __future__ import annotations

import base64
import json
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from urllib.parse import urlsplit
from urllib.request import getproxies

from tfrefit.build.flags import flags_for
from tfrefit.build.plan import Plan, places_of
from tfrefit.core import secrets
from tfrefit.core.console import warn
from tfrefit.core.errors import Problem
from tfrefit.core.files import remove_tree, write_file
from tfrefit.core.home import Area
from tfrefit.plan.bazelrc import render_bazelrc

_PORTS = {"http": 80, "https": 443, "grpc": 80, "grpcs": 443}
_CREDENTIALS_HELP = "Put them in TFREFIT_REMOTE_USER and TFREFIT_REMOTE_PASSWORD, or TFREFIT_REMOTE_TOKEN."
_ENVIRONMENTS_LINK = "tfrefit_environments"


def address_problems(cache: str | None, executor: str | None) -> Iterator[Problem]:
    for flag, url, schemes in (("cache", cache, _PORTS), ("executor", executor, ("grpc", "grpcs"))):
        if url is None:
            continue
        try:
            parts = urlsplit(url)
            usable = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if "@" in url or "?" in url:
            yield Problem(f"--remote-{flag} holds credentials, which would be stored.", _CREDENTIALS_HELP)
        elif not usable:
            yield Problem(
                f"--remote-{flag} {url} is not an address that Bazel can use.",
                f"Write SCHEME://HOST:PORT, where SCHEME is one of {', '.join(schemes)}.",
            )
    if executor and cache and cache.startswith("http"):
        yield Problem("Bazel cannot use an HTTP cache with remote execution.", "Leave out --remote-cache.")


def _answers(url: str) -> bool:
    parts = urlsplit(url)
    if parts.scheme in getproxies():
        return True  # Only Bazel can tell.
    try:
        socket.create_connection((parts.hostname, parts.port or _PORTS[parts.scheme]), timeout=5).close()
    except OSError as error:
        warn(f"{url} does not answer ({error.strerror or error}); building without it.")
        return False
    return True


def _authorization() -> str | None:
    token, user, password = (
        os.environ.get(f"TFREFIT_REMOTE_{name}", "") for name in ("TOKEN", "USER", "PASSWORD")
    )
    encoded = base64.b64encode(f"{user}:{password}".encode()).decode() if user else ""
    for secret in (token, password, encoded):
        secrets.remember(secret)
    return f"Bearer {token}" if token else f"Basic {encoded}" if user else None


def sharing_flags(plan: Plan) -> list[str]:
    """Keeps this user's home out of actions' environments, which are part of their cache keys.

    These stay while a service is down, or its return would start the build again.
    """
    if plan.recipe.os != "linux" or not (plan.remote_cache or plan.remote_executor):
        return []
    link = plan.workspace / _ENVIRONMENTS_LINK
    link.unlink(missing_ok=True)
    link.symlink_to(Area.ENVIRONMENTS.path)
    words = shlex.split(render_bazelrc(plan.recipe, places_of(plan.recipe)), comments=True)
    flags = []
    for option, assignment in pairwise(words):
        # Actions start in a folder that mirrors the workspace; repository rules do not.
        portable = assignment.replace(str(Area.ENVIRONMENTS.path), f"/proc/self/cwd/{_ENVIRONMENTS_LINK}")
        if option in ("--action_env", "--host_action_env") and portable != assignment:
            flags += [f"{option}={portable}", *flags_for(plan.bazel, "repo_env", assignment=assignment)]
    return flags


@contextmanager
def remote_flags(plan: Plan) -> Iterator[list[str]]:
    """Flags for the services that answer. Credentials lie in a private file only for this block."""
    flags, hosts = [], set()
    for feature, url in (("remote_cache", plan.remote_cache), ("remote_executor", plan.remote_executor)):
        if url and not flags_for(plan.bazel, feature, url=url):
            warn(f"Bazel {plan.bazel.version} is too old to use {url}; building without it.")
        elif url and _answers(url):
            flags += flags_for(plan.bazel, feature, url=url) + flags_for(plan.bazel, "remote_downloads")
            hosts.add(urlsplit(url).hostname)
    private = plan.work / "credentials"
    remove_tree(private)
    try:
        if flags and (authorization := _authorization()):
            # A helper program keeps the secret off the command line, where other users could read it.
            private.mkdir(mode=0o700)
            write_file(private / "answer.json", json.dumps({"headers": {"Authorization": [authorization]}}))
            helper = private / ("helper.cmd" if os.name == "nt" else "helper")
            script = '@type "%~dp0answer.json"' if os.name == "nt" else '#!/bin/sh\ncat "${0%/*}/answer.json"'
            write_file(helper, script + "\n", executable=True)
            for host in hosts:
                # Scoped to the host: Bazel also offers helpers' headers to download sites.
                flags += flags_for(plan.bazel, "credential_helper", path=f"{host}={helper}")
            if not flags_for(plan.bazel, "credential_helper", path=""):
                warn(f"Bazel {plan.bazel.version} cannot take credentials safely; connecting without them.")
        yield flags
    finally:
        remove_tree(private)
