"""The verdict on one combination of release, toolchain, Python and GPUs."""

from __future__ import annotations

from dataclasses import dataclass

from tfrefit.core.errors import Problem
from tfrefit.core.request import Request
from tfrefit.core.versions import Capability, series, short
from tfrefit.machine.model import Component, CudaToolkit, Toolchain
from tfrefit.patching.apply import has_work
from tfrefit.patching.catalogue import is_shipped, select_cures
from tfrefit.patching.model import Combination, Cure
from tfrefit.plan import hardware, windows
from tfrefit.plan.compilers import Candidate, choose_compiler, describe, is_tested
from tfrefit.plan.eras import Profile, on_machine
from tfrefit.plan.known_builds import platform_of
from tfrefit.plan.limits import check_limits
from tfrefit.plan.model import Notes, Verdict
from tfrefit.plan.options import check_options, circumstances, for_platform, left_out
from tfrefit.plan.parts import check_parts
from tfrefit.plan.requirements import check_machine, check_release
from tfrefit.releases import described_like
from tfrefit.source.tree import Reader


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    notes: Notes
    profile: Profile
    toolchain: Toolchain
    compiler: Candidate | None = None
    capabilities: tuple[Capability, ...] = ()
    cpu_flags: tuple[str, ...] = ()
    cures: tuple[Cure, ...] = ()  # Those needed, even where patches are off.
    untested: tuple[str, ...] = ()  # How the toolchain differs from upstream's.
    combination: Combination | None = None  # None where a part of it is missing.
    gpus: tuple[Capability, ...] = ()  # Those that the code for `capabilities` is to run on.
    is_usual: bool = True  # False where the machine's usual toolchain would not do.
    without: tuple[str, ...] = ()  # The optional parts that are left out.

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.notes.problems


def _untested(
    cuda: CudaToolkit | None, cudnn: Component | None, chosen: Candidate, profile: Profile
) -> tuple[str, ...]:
    tested = profile.release.tested.get(profile.os)
    if not tested or not profile.is_described:
        return ("tf-refit's tables do not say how that one was made",)
    upstream = f"{tested.compiler} {tested.compiler_version}"
    if tested.compiler == "msvc":
        upstream = windows.studio_of(tested.compiler_version)
    differences = {"Bazel instead of CMake": tested.cmake}
    if cuda and cudnn:
        is_same_cudnn = cudnn.version.release[: len(tested.cudnn.release)] == tested.cudnn.release
        differences |= {
            f"CUDA {short(cuda.version)} instead of {tested.cuda}": short(cuda.version) != short(tested.cuda),
            f"cuDNN {series(cudnn.version)} instead of {tested.cudnn}": not is_same_cudnn,
        }
    differences[f"{describe(chosen.compiler)} instead of {upstream}"] = not is_tested(chosen.compiler, tested)
    return tuple(text for text, differs in differences.items() if differs)


def source_limits(toolchain: Toolchain, capabilities: tuple[Capability, ...], profile: Profile) -> Notes:
    version, os, notes = profile.version, profile.os, Notes()
    if toolchain.cuda:
        cuda = short(toolchain.cuda.version)
        notes += check_limits(version, os, "cuda", cuda, has_nccl=toolchain.nccl is not None)
        if ptxas := toolchain.machine.nvcc_versions.get(toolchain.cuda.root):
            notes += check_limits(version, os, "ptxas", str(ptxas))
    if toolchain.cudnn:
        notes += check_limits(version, os, "cudnn", str(toolchain.cudnn.version))
    if toolchain.tensorrt:
        notes += check_limits(version, os, "tensorrt", str(toolchain.tensorrt.version))
    for capability in capabilities:
        notes += check_limits(version, os, "capability", str(capability))
    return notes


def _undescribed(profile: Profile) -> Notes:
    if profile.is_described:
        return Notes()
    like = described_like(profile.version).series
    doubt = (
        f"TensorFlow {profile.version} is newer than the releases that tf-refit knows: it is built like "
        f"{like}, except where its own source says otherwise."
    )
    return Notes(doubts=(doubt,))


def _before_its_release(profile: Profile) -> Notes:
    if not profile.version.pre:
        return Notes()
    doubt = (
        f"TensorFlow {profile.version} is not known to have been built: what is known is of "
        f"{profile.version.base_version}, whose source may differ."
    )
    return Notes(doubts=(doubt,))


def _is_users_own(cures: tuple[Cure, ...], request: Request) -> bool:
    return not (request.patches and all(map(is_shipped, cures)))


def left_uncured(cure: Cure) -> str:
    return f"Patches are off, so expect this error: {cure.symptom}"


def _waived(limits: Notes, cures: tuple[Cure, ...], request: Request) -> Notes:
    """Where the user has taken the source into their own hands, pre-flight is the judge."""
    if not _is_users_own(cures, request):
        return limits
    excuse = "Your patches may put that right." if request.patches else "Carrying on, since patches are off."
    uncured = map(left_uncured, () if request.patches else cures)
    return Notes(
        doubts=(*(f"{problem.cause} {excuse}" for problem in limits.problems), *limits.doubts, *uncured)
    )


def assess(
    toolchain: Toolchain,
    request: Request,
    profile: Profile,
    read: Reader | None = None,
    *,
    any_gpu: bool = False,
) -> Assessment:
    """`read` reads the tree, if it is at hand. With `any_gpu`, it is no problem that none is known."""
    machine, cuda, cudnn = toolchain.machine, toolchain.cuda, toolchain.cudnn
    profile = on_machine(profile, machine.arch)
    if (unsupported := windows.check_release(profile)).problems and not request.force:
        # Nothing else about this machine matters: the way on is another system or another release.
        return Assessment(Verdict.IMPOSSIBLE, unsupported, profile, toolchain)
    gpus, gpu_notes = ((), Notes()) if request.is_for_cpu else hardware.choose_capabilities(machine, request)
    gpu_notes = Notes() if any_gpu else gpu_notes
    capabilities, code_notes = hardware.code_for_gpus(toolchain, gpus)
    cpu_flags, cpu_notes = hardware.choose_cpu_flags(machine, request)
    request = for_platform(request, platform_of(machine, capabilities), profile)

    def lacks_parts(candidate: Candidate) -> bool:
        return bool(check_parts(toolchain, candidate, request, profile).problems)

    chosen, compiler_notes = None, Notes()
    if cuda or request.is_for_cpu:
        chosen, compiler_notes = choose_compiler(
            machine, cuda.version if cuda else None, capabilities, profile, request, lacks_parts
        )
    limits = source_limits(toolchain, capabilities, profile)
    cures: tuple[Cure, ...] = ()
    untested: tuple[str, ...] = ()
    combination = None
    if chosen and (cudnn or request.is_for_cpu):
        has_nccl, by_nvcc = bool(toolchain.nccl), chosen.cuda_compiler == "nvcc"
        options = (*request.bazel_options, *hardware.cpu_options(cpu_flags, "linux"))
        present = circumstances(options, request.system_libs, has_nccl=has_nccl, by_nvcc=by_nvcc)
        combination = Combination(
            profile.version,
            profile.os,
            cuda.version if cuda else None,
            cudnn.version if cudnn else None,
            chosen.compiler,
            present,
            machine.glibc,
            arch=machine.arch,
        )
        cures = select_cures(combination, request.patch_dir)
        cures = tuple(cure for cure in cures if cure.dependency or not read or has_work(cure, read))
        limits += chosen.limits
        untested = _untested(cuda, cudnn, chosen, profile)
    notes = unsupported + _undescribed(profile) + _before_its_release(profile) + check_machine(toolchain)
    notes += gpu_notes + code_notes + cpu_notes + compiler_notes
    notes += _waived(limits, cures, request) + check_options(profile, request)
    notes += check_release(toolchain, request, capabilities, profile)
    notes += hardware.check_cudnn(toolchain, gpus, profile.version)
    notes += check_parts(toolchain, chosen, request, profile)
    if machine.os == "windows":
        notes += windows.check_tools(machine, profile)
    is_forced = request.force and bool(notes.limits)
    notes = notes.overruled() if is_forced else notes

    is_patched = any(cure.edits or cure.patch for cure in cures)  # An option changes no source.
    # Turning patches off lets a build go ahead, and does not make it any likelier to work.
    if notes.problems or (limits.problems and not request.patches):
        verdict = Verdict.IMPOSSIBLE
    elif is_forced:
        verdict = Verdict.FORCED
    elif notes.doubts and not (is_patched and _is_users_own(cures, request)):
        verdict = Verdict.AT_RISK
    elif is_patched:
        verdict = Verdict.NEEDS_PATCHES
    else:
        verdict = Verdict.EXPECTED if untested else Verdict.TESTED
    return Assessment(
        verdict,
        notes,
        profile,
        toolchain,
        chosen,
        capabilities,
        cpu_flags,
        cures,
        untested,
        combination,
        gpus,
        without=left_out(profile, request),
    )
