"""`fetch` of the real source archive, beside tar."""

from pathlib import Path

from benchmarks.timing import TF_REFIT, Row, cost_of, median_of
from sandbox import parts


def measure(scratch: Path) -> list[Row]:
    archive, plain = parts.source_archive(), scratch / "tar"
    plain.mkdir(parents=True)
    command, variables = [TF_REFIT, "fetch", "--source", archive], {"TFREFIT_HOME": scratch / "home"}
    tar = cost_of(["tar", "-xf", archive, "-C", plain])
    cold = cost_of(command, env=variables)
    warm = median_of(5, lambda: cost_of(command, env=variables))
    return [
        Row(
            "`fetch` of an archive, first time",
            cold,
            "tar -x",
            tar,
            "at most 3 times",
            cold.seconds <= 3 * tar.seconds,
        ),
        Row("`fetch` again, tree checked", warm, "tar -x", tar, "under 1 s", warm.seconds < 1),
    ]
