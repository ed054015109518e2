"""inspect and build-info on the official 2.14.1 wheel, beside auditwheel and wheel."""

from pathlib import Path

from benchmarks.timing import TF_REFIT, Cost, Row, cost_of, median_of
from sandbox import parts
from sandbox.store import pip_env
from tfrefit.core.files import remove_tree

MEMORY_GOAL = 300
RUNS = 3  # Of ours. The peers take minutes, and run once.


def _row(ours: str, our_cost: Cost, peer: str, peer_cost: Cost, times: int) -> Row:
    met = our_cost.seconds * times <= peer_cost.seconds and our_cost.megabytes < MEMORY_GOAL
    return Row(ours, our_cost, peer, peer_cost, f"{times} times as fast, under {MEMORY_GOAL} MB", met)


def measure(scratch: Path) -> list[Row]:
    wheel, peers = parts.official_wheel(), pip_env("wheel-peers", "auditwheel", "wheel") / "bin"
    home, out = scratch / "wheels-home", scratch / "wheels-out"
    variables = {"TFREFIT_HOME": home}

    def inspect() -> Cost:
        remove_tree(home)
        return cost_of([TF_REFIT, "inspect", "--wheel", wheel], env=variables)

    def build_info() -> Cost:
        remove_tree(out)
        change = ["--set", "cpu_compiler=/usr/bin/clang-16"]
        return cost_of([TF_REFIT, "build-info", "--wheel", wheel, *change, "--out", out], env=variables)

    inspected, corrected = median_of(RUNS, inspect), median_of(RUNS, build_info)
    audited = cost_of([peers / "auditwheel", "show", wheel])
    unpacked = cost_of([peers / "wheel", "unpack", "--dest", out, wheel])
    packed = cost_of([peers / "wheel", "pack", "--dest-dir", out, out / "tensorflow-2.14.1"])
    remove_tree(out)
    repacked = Cost(unpacked.seconds + packed.seconds, max(unpacked.megabytes, packed.megabytes))
    return [
        _row("inspect, nothing cached", inspected, "auditwheel show", audited, 3),
        _row("build-info, evidence known", corrected, "wheel unpack and pack", repacked, 20),
    ]
