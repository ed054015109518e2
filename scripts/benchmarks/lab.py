"""`fleet` on 1,000 and on 10,000 snapshots, no two of them alike."""

import sys
from pathlib import Path

from benchmarks.timing import TF_REFIT, Cost, Row, cost_of, median_of

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))


def _fleet(scratch: Path, size: int) -> Cost:
    from support.labs import random_lab
    from support.machines import save

    lab = scratch / f"lab-{size}"
    lab.mkdir()
    for snapshot in random_lab(size, size):
        save(snapshot, lab)
    command = [TF_REFIT, "fleet", "--machines", lab, "--tag", "v2.14.1", "--json"]
    return median_of(3, lambda: cost_of(command, env={"TFREFIT_HOME": scratch / "home"}, codes=(0, 1)))


def measure(scratch: Path) -> list[Row]:
    small, large = _fleet(scratch, 1_000), _fleet(scratch, 10_000)
    linear = large.seconds <= 12 * small.seconds
    return [
        Row("`fleet`, 1,000 snapshots", small, "the limit", Cost(3), "under 3 s", small.seconds < 3),
        Row("`fleet`, 10,000 snapshots", large, "1,000 snapshots", small, "at most 12 times", linear),
    ]
