"""The rehearsal in a clean home from a warm BuildGrid, beside the cold build that filled it."""

import gzip
import json
from pathlib import Path

from benchmarks.timing import TF_REFIT, Cost, Row, cost_of
from sandbox import servers
from support.rehearsal import rehearsal_flags

_COMPILING = ("CppCompile", "CppLink")


def _build(home: Path, url: str) -> tuple[Cost, Cost]:
    """The time of the compile and link actions, from Bazel's own profile, and that of the whole `build`."""
    variables, profile = {"TFREFIT_HOME": home}, home.with_suffix(".profile.gz")
    option = f"--bazel-option=--profile={profile} --noslim_profile"
    cost_of([TF_REFIT, "configure", *rehearsal_flags(), "--remote-cache", url, option], env=variables)
    whole = cost_of([TF_REFIT, "build", "--skip-preflight"], env=variables)
    events = json.loads(gzip.decompress(profile.read_bytes()))["traceEvents"]
    actions = [event for event in events if event.get("cat") == "action processing"]
    compiling = [event["dur"] for event in actions if event.get("args", {}).get("mnemonic") in _COMPILING]
    return Cost(sum(compiling) / 1e6), Cost(whole.seconds)


def measure(scratch: Path) -> list[Row]:
    with servers.buildgrid(scratch / "server") as server:
        cold, whole_cold = _build(scratch / "cold", server.url)
        warm, whole_warm = _build(scratch / "warm", server.url)
    met = 10 * warm.seconds <= cold.seconds
    return [
        Row("compile time in a clean home, warm cache", warm, "cold", cold, "at least 10 times less", met),
        Row(
            "whole rehearsal in a clean home, warm cache",
            whole_warm,
            "cold",
            whole_cold,
            "less",
            whole_warm.seconds < whole_cold.seconds,
        ),
    ]
