"""Picks, among wheels already built, the one for a machine. The rules are those that planned them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from tfrefit.core.errors import EXIT_FINDING, Problem, Refusal
from tfrefit.core.versions import join_capabilities, series
from tfrefit.doctor.fit import Fit
from tfrefit.fleet.fit import (
    FitResult,
    Offer,
    Platform,
    Target,
    mismatch,
    official_opinion,
    opinion_on,
    system_library_notes,
)
from tfrefit.plan.needs import needs_of_build
from tfrefit.releases import version_of_tag
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.preloads import with_search_of

_USUAL_LEVEL = 2
_LOWERED = {"o0": 0, "og": 1, "o1": 1}  # The marks in a variant.


class NothingFits(Refusal):
    exit_code = EXIT_FINDING


@dataclass(frozen=True)
class Match:
    requirement: str
    manifest: Manifest | None  # None for the official wheel.
    opinion: FitResult

    @property
    def notes(self) -> tuple[str, ...]:
        return (*_drawbacks(self.manifest), *self.opinion.remarks) if self.manifest else self.opinion.remarks


def _optimisation(manifest: Manifest | None) -> int:
    """Returns the level at which a wheel was compiled, as in -O2."""
    marks = manifest.variant.split(".") if manifest else ()
    return min(_LOWERED.get(mark, _USUAL_LEVEL) for mark in marks) if marks else _USUAL_LEVEL


def _drawbacks(manifest: Manifest) -> Iterator[str]:
    if manifest.rehearsal:
        yield "This wheel is a rehearsal, not TensorFlow."
        return
    if _optimisation(manifest) < _USUAL_LEVEL:
        yield "This wheel was compiled with little or no optimisation, and is slow. No other fits."
    yield from system_library_notes(manifest.system_libs)


def _release(manifest: Manifest) -> Version:
    return version_of_tag(manifest.tag)


def _match(manifest: Manifest, target: Target) -> Match:
    name, version, _, tags = parse_wheel_filename(manifest.wheel or "")
    any_python = all(tag.abi == "none" and tag.interpreter == "py3" for tag in tags)
    python = target.demand.platform.python if any_python else series(manifest.python)
    cuda, cudnn = series(manifest.cuda), series(manifest.cudnn)
    offer = Offer(Platform(manifest.os, manifest.arch, python), cuda, cudnn, manifest.glibc)
    if obstacle := mismatch(offer, target, "It is for"):
        return Match(f"{name}=={version}", manifest, FitResult(Fit.NONE, (obstacle,)))
    needs = needs_of_build(
        name,
        version,
        os=manifest.os,
        arch=manifest.arch,
        python=python,
        cuda=cuda,
        cudnn=cudnn,
        capabilities=manifest.capabilities,
        cpu_flags=manifest.cpu_flags,
        glibc=manifest.glibc,
    )
    needs = with_search_of(manifest, replace(needs, glibcxx=manifest.glibcxx))
    return Match(f"{name}=={version}", manifest, opinion_on(needs, target))


def _merit(match: Match, target: Target) -> tuple[object, ...]:
    """Ranks the lab's own wheels."""
    manifest = match.manifest
    assert manifest
    native = set(target.demand.capabilities) <= set(manifest.capabilities)
    usable = (not manifest.rehearsal, _optimisation(manifest), match.opinion.fit)
    complete = (manifest.xla, -len(manifest.without), -len(manifest.system_libs))
    tuning = (native, manifest.cuda, manifest.cudnn, len(manifest.cpu_flags), manifest.variant)
    return (*usable, _release(manifest), *complete, *tuning)


def best_match(target: Target, manifests: Sequence[Manifest]) -> Match:
    """The lab's best wheel, or the official one of the same release if that is faster or fits better."""
    matches = [_match(manifest, target) for manifest in manifests]
    fitting = sorted((m for m in matches if m.opinion.fit), key=lambda m: _merit(m, target))[-1:]
    for release in sorted({_release(manifest) for manifest in manifests}, reverse=True):
        requirement, opinion = official_opinion(release, target)
        if opinion.fit:
            fitting.append(Match(requirement, None, opinion))
    if fitting:
        return max(fitting, key=lambda match: (_optimisation(match.manifest), match.opinion.fit))
    gpus = join_capabilities(target.demand.capabilities) or "none"
    remedy = "Add this machine's snapshot to the lab, then run `tf-refit fleet --build` and publish."
    raise NothingFits(
        f"No wheel on the index fits {target.name} (GPUs: {gpus}):",
        [
            Problem(f"{m.manifest and m.manifest.wheel}: {' '.join(m.opinion.remarks)}", remedy)
            for m in matches
        ],
    )
