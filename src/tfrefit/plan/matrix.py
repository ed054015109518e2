"""The verdict on every release, for one machine."""

from __future__ import annotations

from dataclasses import dataclass, replace

from packaging.version import Version

from tfrefit.core.console import print_table, result
from tfrefit.core.documents import to_json
from tfrefit.core.errors import Problem
from tfrefit.core.settings import Settings
from tfrefit.machine.model import Toolchain
from tfrefit.plan.compilers import describe
from tfrefit.plan.model import Verdict
from tfrefit.plan.verdict import Assessment, best_release, survey
from tfrefit.releases import tag_of


@dataclass(frozen=True)
class Row:
    tag: str
    verdict: Verdict
    era: str
    build_info: str
    bazel: Version
    compiler: str | None
    patches: tuple[str, ...]
    untested: tuple[str, ...]
    doubts: tuple[str, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Matrix:
    machine: str
    cuda: Version | None
    cudnn: Version | None
    python: Version | None
    pick: str | None  # What `configure` builds when no tag is given.
    releases: tuple[Row, ...]
    format: int = 1


def _row(found: Assessment) -> Row:
    assert found.profile
    return Row(
        tag=tag_of(found.profile.version),
        verdict=found.verdict,
        era=found.profile.era.name,
        build_info=found.profile.era.build_info,
        bazel=found.profile.bazel.preferred,
        compiler=describe(found.compiler.compiler) if found.compiler else None,
        patches=tuple(cure.name for cure in found.cures),
        untested=found.untested,
        doubts=found.notes.doubts,
        problems=found.problems,
    )


def matrix_of(toolchain: Toolchain, settings: Settings) -> Matrix:
    settings = replace(settings, patches=True, rehearse=False)
    assessed, best = survey(toolchain, settings), best_release(toolchain, settings)
    return Matrix(
        machine=toolchain.machine.name,
        cuda=toolchain.cuda.version if toolchain.cuda else None,
        cudnn=toolchain.cudnn.version if toolchain.cudnn else None,
        python=toolchain.machine.python.version if toolchain.machine.python else None,
        pick=None if assessed[best].problems else tag_of(best),
        releases=tuple(map(_row, assessed.values())),
    )


def _why(row: Row, common: list[Problem]) -> str:
    if row.problems:
        # The gist of each; `configure --tag` gives the reasons and the next steps.
        own = (
            problem.cause.partition(": ")[0].rstrip(".") for problem in row.problems if problem not in common
        )
        return "; ".join(own).replace(f"TensorFlow {row.tag[1:]} ", "") or "see below"
    doubts = (doubt.partition(": ")[0].replace(f"TensorFlow {row.tag[1:]} ", "") for doubt in row.doubts)
    return "; ".join([*row.patches, *doubts] or row.untested)


def print_matrix(matrix: Matrix, *, as_json: bool) -> None:
    if as_json:
        result(to_json(matrix))
        return
    rows = matrix.releases
    common = [problem for problem in rows[-1].problems if sum(problem in row.problems for row in rows) > 1]
    found = {"CUDA": matrix.cuda, "cuDNN": matrix.cudnn, "Python": matrix.python}
    result(", ".join(f"{name} {version}" if version else f"no {name}" for name, version in found.items()))
    print_table(
        ["release", "verdict", "compiler", "why"],
        [(row.tag, row.verdict.value, row.compiler or "", _why(row, common)) for row in rows],
    )
    for problem in common:
        result(f"{problem.cause}\n  next: {problem.next_step}")
    if matrix.pick:
        result(f"With no --tag, `tf-refit configure` picks {matrix.pick}.")
    else:
        result("No release can be built. `tf-refit configure --dry-run` says what to change for the closest.")
