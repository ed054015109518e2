"""The verdict on every release, for one machine."""

from __future__ import annotations

from dataclasses import dataclass, replace

from packaging.version import Version

from tfrefit.core.console import print_table, result
from tfrefit.core.documents import to_json
from tfrefit.core.errors import Problem
from tfrefit.core.settings import Settings
from tfrefit.machine.choose import choose
from tfrefit.machine.model import Toolchain
from tfrefit.plan.choice import best_release, survey
from tfrefit.plan.compilers import describe
from tfrefit.plan.model import Verdict
from tfrefit.plan.verdict import Assessment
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
    cuda: Version | None  # Another than the usual one, where only that builds this release.
    cudnn: Version | None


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
    cuda, cudnn = found.toolchain.cuda, found.toolchain.cudnn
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
        cuda=cuda.version if cuda else None,
        cudnn=cudnn.version if cudnn else None,
    )


def matrix_of(toolchain: Toolchain, settings: Settings) -> Matrix:
    machine, request = toolchain.machine, replace(settings.request, patches=True, rehearse=False)
    if (
        toolchain.cuda and toolchain.cudnn and toolchain != choose(machine, request)
    ):  # The caller's own choice.
        request = replace(request, cuda=toolchain.cuda.root, cudnn=toolchain.cudnn.root)
    assessed, best = survey(machine, request), best_release(machine, request)
    return Matrix(
        machine=toolchain.machine.name,
        cuda=toolchain.cuda.version if toolchain.cuda else None,
        cudnn=toolchain.cudnn.version if toolchain.cudnn else None,
        python=toolchain.machine.python.version if toolchain.machine.python else None,
        pick=None if assessed[best].problems else tag_of(best),
        releases=tuple(map(_row, assessed.values())),
    )


def _why(row: Row, matrix: Matrix, common: list[Problem]) -> str:
    if row.problems:
        # The gist of each; `configure --tag` gives the reasons and the next steps.
        own = (
            problem.cause.partition(": ")[0].rstrip(".") for problem in row.problems if problem not in common
        )
        return "; ".join(own).replace(f"TensorFlow {row.tag[1:]} ", "") or "see below"
    doubts = (doubt.partition(": ")[0].replace(f"TensorFlow {row.tag[1:]} ", "") for doubt in row.doubts)
    is_usual = (row.cuda, row.cudnn) == (matrix.cuda, matrix.cudnn)
    other = [] if is_usual else [f"with CUDA {row.cuda} and cuDNN {row.cudnn}"]
    return "; ".join([*other, *([*row.patches, *doubts] or row.untested)])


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
        [(row.tag, row.verdict.value, row.compiler or "", _why(row, matrix, common)) for row in rows],
    )
    for problem in common:
        result(f"{problem.cause}\n  next: {problem.next_step}")
    if matrix.pick:
        result(f"With no --tag, `tf-refit configure` picks {matrix.pick}.")
    else:
        result("No release can be built. `tf-refit configure --dry-run` says what to change for the closest.")
