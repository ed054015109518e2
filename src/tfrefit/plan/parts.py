"""Holds a machine against the parts that this release, with these options, needs."""

from __future__ import annotations

import posixpath

from tfrefit.core.request import Request
from tfrefit.core.versions import within
from tfrefit.machine.model import CudaToolkit, Machine, Toolchain
from tfrefit.machine.parts import Part, parts
from tfrefit.plan.compilers import Candidate
from tfrefit.plan.eras import Profile
from tfrefit.plan.model import Notes, past_limit
from tfrefit.plan.options import left_out
from tfrefit.plan.paths import SYSTEM_PATH


def _is_absent(part: Part, machine: Machine, cuda: CudaToolkit, chosen: Candidate | None) -> bool:
    if (found := machine.programs.get(part.file)) is None:
        return part.file in cuda.absent
    if part.place == "linker" and chosen:
        # Bazel's actions do not get the user's PATH.
        beside = posixpath.dirname(chosen.compiler.real_path or chosen.compiler.path)
        return {beside, *SYSTEM_PATH}.isdisjoint(found)
    return not found


def _notes(part: Part, cuda: CudaToolkit, request: Request, profile: Profile) -> Notes:
    owner = f"CUDA in {cuda.root}" if part.file in cuda.absent else "this machine"
    what = part.name if part.name == part.file else f"{part.name} ({part.file})"
    cause = f"TensorFlow {profile.version} needs {what}, which {owner} lacks: {part.because}."
    package = part.packages.get(cuda.layout) or part.packages["any"]
    install = f"Install {package.format(major=cuda.version.major, minor=cuda.version.minor)}"
    next_step = f"{install}; or {part.otherwise}." if part.otherwise else f"{install}."
    if request.rehearse:
        return Notes(warnings=(f"{cause} A rehearsal does without it. {next_step}",))
    return past_limit(cause, next_step)


def check_parts(toolchain: Toolchain, chosen: Candidate | None, request: Request, profile: Profile) -> Notes:
    machine, cuda, notes = toolchain.machine, toolchain.cuda, Notes()
    if not cuda or not (cuda.absent or machine.programs):
        return notes
    holds = {
        None: True,
        "compiles-nccl": not toolchain.nccl and "nccl" not in left_out(profile, request),
        "kernels-by-clang": chosen is not None and chosen.cuda_compiler == "clang",
        "clones-rules-docker": not any(each.startswith("io_bazel_rules_docker=") for each in request.replace),
    }
    for part in parts():
        is_needed = (
            holds[part.when] and within(profile.version, part.tensorflow) and within(cuda.version, part.cuda)
        )
        if is_needed and _is_absent(part, machine, cuda, chosen):
            notes += _notes(part, cuda, request, profile)
    return notes
