"""`fleet` on 1,000 and on 10,000 snapshots, with a tag and without: no two alike, and a cluster's nodes."""

import sys
from pathlib import Path

from benchmarks.timing import TF_REFIT, Cost, Row, cost_of, median_of
from tfrefit.releases import latest_versions

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))


def _fleet(lab: Path, snapshots: list[dict]) -> tuple[Cost, Cost]:
    """With a tag, and with none."""
    from support.machines import save

    lab.mkdir()
    for snapshot in snapshots:
        save(snapshot, lab)

    def cost(*flags: str) -> Cost:
        command = [TF_REFIT, "fleet", "--machines", lab, "--json", *flags]
        return median_of(3, lambda: cost_of(command, codes=(0, 1)))

    return cost("--tag", "v2.14.1"), cost()


def _with_no_tag(name: str, tagged: Cost, untagged: Cost) -> Row:
    limit = len(latest_versions())  # Each release is planned.
    met = untagged.seconds <= limit * tagged.seconds
    return Row(
        f"`fleet` with no `--tag`, {name}", untagged, "with one", tagged, f"at most {limit} times", met
    )


def measure(scratch: Path) -> list[Row]:
    from support.labs import random_lab
    from support.machines import linux

    small, small_untagged = _fleet(scratch / "small", random_lab(1_000, 1_000))
    large, large_untagged = _fleet(scratch / "large", random_lab(10_000, 10_000))
    cluster = _fleet(scratch / "cluster", [linux(name=f"node{number}") for number in range(10_000)])
    linear = large.seconds <= 12 * small.seconds
    return [
        Row("`fleet`, 1,000 snapshots", small, "the limit", Cost(3.0), "under 3 s", small.seconds < 3),
        Row("`fleet`, 10,000 snapshots", large, "1,000 snapshots", small, "at most 12 times", linear),
        _with_no_tag("1,000 snapshots", small, small_untagged),
        _with_no_tag("10,000 snapshots", large, large_untagged),
        _with_no_tag("10,000 like nodes", *cluster),
    ]
