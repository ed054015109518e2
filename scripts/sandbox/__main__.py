"""Prints the settings for a rehearsal: this machine's own parts where they serve, else the sandbox's."""

import os
import shlex
import socket
import sys
from dataclasses import replace
from pathlib import Path
from urllib.request import getproxies

from sandbox import parts
from sandbox.store import ROOT
from tfrefit.core.console import say
from tfrefit.core.errors import RefitError
from tfrefit.core.settings import load_settings
from tfrefit.core.versions import parse_capabilities
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import snapshot_for
from tfrefit.plan.choice import judge
from tfrefit.source.fetch import fetch

COMPUTE_WITHOUT_GPU = "6.1,8.6"


def toolchain_settings() -> dict[str, object]:
    chosen: dict[str, object] = {"tag": parts.TAG, "python": str(parts.python())}
    settings = load_settings(chosen)
    machine = resolve(snapshot_for(settings))
    if not (settings.compute or machine.gpus):
        say(f"There is no GPU here, so the rehearsal compiles for {COMPUTE_WITHOUT_GPU}.")
        chosen["compute"] = COMPUTE_WITHOUT_GPU
        settings = replace(settings, compute=parse_capabilities(COMPUTE_WITHOUT_GPU))
    if problems := judge(machine, settings.request).problems:
        say(f"This machine's toolchain cannot build {parts.TAG}: {problems[0].cause}")
        say(f"Using a sandbox CUDA 12.2 and cuDNN 8.9 (3.6 GB) in {ROOT}")
        chosen["cuda"] = chosen["cudnn"] = parts.cuda()
    return chosen


def github_has_the_source() -> bool:
    try:
        if "https" not in getproxies():
            socket.getaddrinfo("github.com", 443)  # Fails at once where a download would retry for a minute.
        fetch(parts.TAG, None)
    except (OSError, RefitError):
        say("GitHub cannot be reached, so the source comes from Debian and Bazel from conda-forge.")
        return False
    return True


def main() -> None:
    chosen = toolchain_settings()
    if not github_has_the_source():
        chosen |= {"source": parts.source_archive(), "rules": parts.rules(), "bazel": parts.bazel()}
    for name, value in chosen.items():
        print(f"export TFREFIT_{name.upper()}={shlex.quote(str(value))}")
    print(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}{os.pathsep}"$PATH"')


try:
    main()
except RefitError as error:
    sys.exit(f"error: {error}")
