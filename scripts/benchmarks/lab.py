"""`fleet` on 1,000 and on 10,000 snapshots, with a tag and without: no two alike, and a cluster's nodes."""

import sys
from pathlib import Path

from benchmarks.timing import TF_REFIT, Cost, Row, cost_of, median_of
from tfrefit.releases import latest_versions

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))


def _saved(lab: Path, snapshots: list[dict]) -> Path:
    from support.machines import save

    lab.mkdir()
    for snapshot in snapshots:
        save(snapshot, lab)
    return lab


def _fleet(lab: Path, *flags: str) -> Cost:
    return cost_of([TF_REFIT, "fleet", "--machines", lab, "--json", *flags], codes=(0, 1))


def _with_a_tag(lab: Path) -> Cost:
    return median_of(3, lambda: _fleet(lab, "--tag", "v2.14.1"))


def _with_no_tag(name: str, lab: Path, tagged: Cost) -> Row:
    limit, untagged = len(latest_versions()), _fleet(lab)  # Each release is planned.
    met = untagged.seconds <= limit * tagged.seconds
    return Row(
        f"`fleet` with no `--tag`, {name}", untagged, "with one", tagged, f"at most {limit} times", met
    )


def measure(scratch: Path) -> list[Row]:
    from support.labs import random_lab
    from support.machines import linux

    lab = _saved(scratch / "small", random_lab(1_000, 1_000))
    cluster = _saved(scratch / "cluster", [linux(name=f"node{number}") for number in range(10_000)])
    small, large = _with_a_tag(lab), _with_a_tag(_saved(scratch / "large", random_lab(10_000, 10_000)))
    linear = large.seconds <= 12 * small.seconds
    return [
        Row("`fleet`, 1,000 snapshots", small, "the limit", Cost(3.0), "under 3 s", small.seconds < 3),
        Row("`fleet`, 10,000 snapshots", large, "1,000 snapshots", small, "at most 12 times", linear),
        _with_no_tag("1,000 snapshots", lab, small),
        _with_no_tag("10,000 like nodes", cluster, _with_a_tag(cluster)),
    ]
