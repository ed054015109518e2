"""The remedies, cheapest first, with those that build or install. Each has been tried on the snapshot."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from packaging.version import Version

from tfrefit.core.request import Request
from tfrefit.core.versions import Capability, by_nearness, short
from tfrefit.doctor import prebuilt, scripts, simulate
from tfrefit.doctor.fit import Examination, examine, findings_in
from tfrefit.doctor.installs import seems_for_other_cuda
from tfrefit.doctor.model import CURED_BY_HAND, Finding
from tfrefit.doctor.prebuilt import (
    cuda_from_pip,
    nearest_releases,
    official_remedy,
    release_with_cuda_from_pip,
)
from tfrefit.doctor.simulate import InstallOption, Offer, Trial, examine_with_environment, porting, try_out
from tfrefit.machine import nvidia
from tfrefit.machine.model import Machine
from tfrefit.machine.resolve import resolve
from tfrefit.machine.snapshot import RawGpu, Snapshot
from tfrefit.plan.choice import command_for, judge, toolchains_for
from tfrefit.plan.decide import recipe_of
from tfrefit.plan.eras import profile_from_tables
from tfrefit.plan.limits import check_limits
from tfrefit.plan.model import Notes, Recipe
from tfrefit.plan.needs import needs_of
from tfrefit.plan.verdict import assess
from tfrefit.releases import known_tags, latest_versions, proof_of, tag_of, version_of_tag
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import libraries_for

_MOST_TOOLCHAINS = 24
_NEEDS_AN_ADMINISTRATOR = {"driver-too-old", "ptx-too-new"}
_NO_EDITING = (
    "Editing build_info.py or renaming a library will not help: the binaries need that very version."
)
_ANY_RELEASE_TAKES = Capability(7, 5)


def _tags(wanted: Version) -> list[str]:
    """The wanted release, then the last of each series, nearest first."""
    latest = by_nearness(wanted, latest_versions())
    own = f"v{wanted.base_version}"
    first = [own] if own in known_tags() else []
    return list(dict.fromkeys([*first, *map(tag_of, latest)]))


def _offer(recipe: Recipe, trial: Trial, wanted: Needs, machine: Machine) -> Offer:
    is_same = short(recipe.version) == short(wanted.version)
    return trial.offer(
        "rebuild",
        f"Rebuild {recipe.version}{'' if is_same else ', the nearest release that can be built here,'} for "
        f"CUDA {short(recipe.cuda.version)} and cuDNN {recipe.cudnn.version} ({recipe.verdict.value}; "
        "it takes hours), and install the wheel that `build` names.",
        porting(wanted, trial.needs),
        *(f"Open risk: {doubt}" for doubt in recipe.doubts),
        proof_of(recipe.version, recipe.os).line,
        then=scripts.command(command_for(Request(), recipe, machine), recipe.os),
        version=recipe.version,
        doubts=recipe.doubts,
    )


def _refusal(machine: Machine, tag: str) -> list[str]:
    problems = judge(machine, Request(tag=tag)).problems
    if not problems:
        return []
    more = f" `tf-refit configure --tag {tag} --dry-run` lists every obstacle."
    first = problems[0]
    return [f"Building {tag} here: {first.cause}{more if problems[1:] else ' ' + first.next_step}"]


def _troubles_left(seen: Examination) -> set[str]:
    """Names the problems that remain. PTX is one, though it no longer counts as an obstacle."""
    return {one.kind for one in findings_in(seen.at_best) if one.blocking or one.kind == "ptx-only"}


def rebuild_remedy(
    wanted: Needs, obstacles: list[Finding], snapshot: Snapshot, machine: Machine
) -> tuple[Offer | None, list[str]]:
    """Offers the nearest build whose wheel would cure a problem here, and says which are ruled out."""
    useless = ["A rebuild does not help: its wheel would meet the same trouble."]
    troubles = {obstacle.kind for obstacle in obstacles} - CURED_BY_HAND
    if not troubles:
        return None, useless
    tags = _tags(wanted.version)
    toolchains = list(islice(toolchains_for(machine, Request()), _MOST_TOOLCHAINS))
    refusal = _refusal(machine, tags[0])
    for tag in tags:
        request, profile = Request(tag=tag), profile_from_tables(version_of_tag(tag), machine.os)
        assessed = (assess(toolchain, request, profile) for toolchain in toolchains)
        recipes = [recipe_of(found, request) for found in assessed if not found.problems]
        candidates = [(recipe, examine(needs_of(recipe), snapshot, machine)) for recipe in recipes]
        helpful = [one for one in candidates if troubles - _troubles_left(one[1])]
        # That of `configure` comes first, and loses only to one whose wheel would meet less trouble.
        for recipe, _ in sorted(helpful, key=lambda one: len(one[1].obstacles)):
            if trial := try_out(InstallOption(needs_of(recipe), is_another=True), snapshot):
                return _offer(recipe, trial, wanted, machine), [] if tag == tags[0] else refusal
    return None, useless if troubles == {"driver-too-old"} else refusal or useless


def install_libraries(needs: Needs, snapshot: Snapshot, machine: Machine) -> Offer | None:
    """Offers the least that must be installed, of CUDA and cuDNN, for this wheel to work."""
    if not needs.cuda or needs.os != machine.os:
        return None
    has_own_cudnn = any(not seems_for_other_cuda(needs, one, machine) for one in machine.cudnns)
    for adds_cudnn, adds_cuda in product((False, True), repeat=2):
        is_possible = bool(needs.cudnn) if adds_cudnn else adds_cuda and (has_own_cudnn or not needs.cudnn)
        if not is_possible:
            continue
        after = simulate.with_cuda(snapshot, needs) if adds_cuda else snapshot
        if trial := try_out(InstallOption(needs), simulate.with_cudnn(after, needs) if adds_cudnn else after):
            cuda = f"CUDA {short(needs.cuda)}"
            others = (one.file for one in needs.libraries if one.at_import and "nccl" in one.file)
            names = [cuda, *others] if adds_cuda else []
            if adds_cudnn:
                names.append(f"cuDNN {needs.cudnn} for {cuda}")
            lead = (
                f"Install {' and '.join(names)} beside what is there; a folder of your own, "
                "first on the search path, will do."
            )
            return trial.offer("install", lead)
    return None


def _source_limits(release: Needs, cuda: Version, gpus: tuple[Capability, ...]) -> Notes:
    of_gpus = (check_limits(release.version, release.os, "capability", str(gpu)) for gpu in gpus)
    return sum(of_gpus, check_limits(release.version, release.os, "cuda", str(cuda)))


def install_and_rebuild(wanted: Needs, snapshot: Snapshot, machine: Machine) -> Offer | None:
    """Offers to install a release's own CUDA, or the first like it that knows the GPUs, and to build."""
    gpus = machine.capabilities
    firsts = [span[0] for span in map(nvidia.cuda_range_for, gpus) if span]
    for release in nearest_releases(wanted, machine.os):
        assert release.cuda and release.cudnn
        cuda = max([release.cuda, *firsts])
        serves = cuda.major == release.cuda.major and all(nvidia.can_target(cuda, gpu) for gpu in gpus)
        limits = _source_limits(release, cuda, gpus)
        if not serves or limits.problems:
            continue
        built = replace(
            release,
            version=Version(f"{release.version}+own"),
            arch=machine.arch,
            cuda=cuda,
            libraries=libraries_for(release.version, machine.os, cuda, release.cudnn),
            sass=gpus,
            cpu_flags=(),
            glibc=None,
            glibcxx=None,
        )
        after = simulate.with_cudnn(simulate.with_cuda(snapshot, built), built)
        if trial := try_out(InstallOption(built, is_another=True), after):
            compiler = nvidia.compiler_limit(cuda, "msvc" if machine.os == "windows" else "gcc")
            lead = (
                f"Install the CUDA {short(cuda)} toolkit, cuDNN {release.cudnn} or a later "
                f"{release.cudnn.major}.x for it and a compiler ({compiler}) beside what is there, "
                f"and build {release.version} (it takes hours)."
            )
            check = (
                f"`tf-refit configure --tag {tag_of(release.version)}` then names whatever is still lacking."
            )
            closing = (*(f"Open risk: {doubt}" for doubt in limits.doubts), check, porting(wanted, built))
            return trial.offer("install", lead, *closing, version=release.version, doubts=limits.doubts)
    return None


def _keeping_the_wheel(needs: Needs, snapshot: Snapshot) -> Offer | None:
    if (trial := try_out(InstallOption(needs), snapshot)) is None:
        return None
    return trial.offer("path" if trial.is_by_path_alone else "manual", "", "No rebuild is needed.")


def _major(offer: Offer) -> int:
    return offer.outcome.needs.version.major


def _prebuilt_offers(needs: Needs, near: list[Offer], snapshot: Snapshot) -> Iterator[Offer | None]:
    """Yields other prebuilt wheels and containers, for when nothing `near` keeps the code as it is."""
    machine = resolve(snapshot)
    wheel = prebuilt.vendor_wheel(needs, snapshot, machine)
    yield wheel if wheel and (not near or _major(wheel) == needs.version.major) else None
    official = (
        None if near else release_with_cuda_from_pip(needs, snapshot) or prebuilt.under_wsl(needs, snapshot)
    )
    yield official
    image = prebuilt.container(needs, snapshot, machine)
    keeps_old_code = image and _major(image) == needs.version.major == 1
    yield image if keeps_old_code or not (near or wheel or official) else None


def _offers(needs: Needs, seen: Examination, snapshot: Snapshot) -> tuple[list[Offer], list[str]]:
    keep, machine = _keeping_the_wheel(needs, snapshot), resolve(snapshot)
    if keep and not seen.misfits:
        return [keep], []
    kinds = {obstacle.kind for obstacle in seen.obstacles}
    release, misses = official_remedy(needs, snapshot, machine)
    rebuild, refusals = rebuild_remedy(needs, seen.obstacles, snapshot, machine)
    order = [release, keep] if kinds & _NEEDS_AN_ADMINISTRATOR else [keep, release]
    near = list(filter(None, [*order, None if keep else cuda_from_pip(needs, snapshot)]))
    others = [] if near or rebuild else [install_libraries(needs, snapshot, machine)]
    if not any(_major(offer) == needs.version.major for offer in near):
        others += _prebuilt_offers(needs, near, snapshot)
    elif "cpu-only" in kinds:
        others.append(prebuilt.under_wsl(needs, snapshot))
    offers = list(filter(None, [*near, *others, rebuild]))
    # Porting code costs more than a download, and porting it backwards more than a build.
    offers.sort(
        key=lambda one: (
            _major(one) < needs.version.major,
            one is rebuild,
            _major(one) != needs.version.major,
        )
    )
    no_editing = [_NO_EDITING] if kinds & {"wrong-cuda", "wrong-cudnn", "renamed-library"} else []
    if not offers and (last_resort := install_and_rebuild(needs, snapshot, machine)):
        offers = [last_resort]
    return offers, no_editing + misses + refusals


def _with_other_gpus(snapshot: Snapshot) -> Iterator[tuple[str, Snapshot]]:
    known = [
        (gpu.capability, raw)
        for gpu, raw in zip(resolve(snapshot).gpus, snapshot.gpus, strict=True)
        if gpu.capability
    ]
    for capability in sorted({capability for capability, _ in known}, reverse=True):
        if rest := [raw.name for each, raw in known if each != capability]:
            step = (
                f"No TensorFlow can use all these GPUs at once: leave out "
                f"{' and '.join(dict.fromkeys(rest))} with CUDA_VISIBLE_DEVICES."
            )
            yield step, replace(snapshot, gpus=tuple(raw for each, raw in known if each == capability))
    names = " or ".join(dict.fromkeys(gpu.name for gpu in snapshot.gpus))
    step = (
        f"No TensorFlow that tf-refit knows can use {names} here: use another GPU, "
        f"such as one of compute capability {_ANY_RELEASE_TAKES}."
    )
    yield step, replace(snapshot, gpus=(RawGpu("that GPU", _ANY_RELEASE_TAKES),))


def offers_for(needs: Needs, seen: Examination, snapshot: Snapshot) -> tuple[list[Offer], list[str]]:
    """The remedies with what each leads to, and those that are ruled out."""
    offers, ruled_out = _offers(needs, seen, snapshot)
    for step, after in () if offers else _with_other_gpus(snapshot):
        for offer in _offers(needs, examine_with_environment(needs, after), after)[0][:1]:
            kind = "manual" if offer.remedy.kind == "path" else offer.remedy.kind
            remedy = replace(offer.remedy, kind=kind, text=f"{step} {offer.remedy.text}")
            return [replace(offer, remedy=remedy)], ruled_out
    return offers, ruled_out
