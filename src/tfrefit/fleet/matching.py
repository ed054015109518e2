"""Picks, among wheels already built, the one for a machine. The rules are those that planned them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from tfrefit.core.errors import EXIT_FINDING, Problem, Refusal
from tfrefit.core.versions import join_capabilities, series
from tfrefit.doctor.fit import Fit
from tfrefit.fleet.fit import Offer, Opinion, Platform, Target, mismatch, official_opinion, opinion_on
from tfrefit.plan.needs import needs_of_build
from tfrefit.releases import version_of_tag
from tfrefit.wheel.manifest import Manifest


class NothingFits(Refusal):
    exit_code = EXIT_FINDING


@dataclass(frozen=True)
class Match:
    requirement: str
    manifest: Manifest | None  # None for the official wheel.
    opinion: Opinion

    @property
    def notes(self) -> tuple[str, ...]:
        if self.manifest and self.manifest.rehearsal:
            return ("This wheel is a rehearsal, not TensorFlow.", *self.opinion.remarks)
        return self.opinion.remarks


def _release(manifest: Manifest) -> Version:
    return version_of_tag(manifest.tag)


def _match(manifest: Manifest, target: Target) -> Match:
    name, version, _, tags = parse_wheel_filename(manifest.wheel or "")
    any_python = all(tag.abi == "none" and tag.interpreter == "py3" for tag in tags)
    python = target.demand.platform.python if any_python else series(manifest.python)
    cuda, cudnn = series(manifest.cuda), series(manifest.cudnn)
    offer = Offer(Platform(manifest.os, manifest.arch, python), cuda, cudnn, manifest.glibc)
    if obstacle := mismatch(offer, target, "It is for"):
        return Match(f"{name}=={version}", manifest, Opinion(Fit.NONE, (obstacle,)))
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
    needs = replace(needs, preloads=manifest.preloaded_files)
    return Match(f"{name}=={version}", manifest, opinion_on(needs, target))


def _merit(match: Match, target: Target) -> tuple[object, ...]:
    manifest = match.manifest
    assert manifest
    native = set(target.demand.capabilities) <= set(manifest.capabilities)
    tuning = (native, manifest.cuda, manifest.cudnn, len(manifest.cpu_flags), manifest.variant)
    return (not manifest.rehearsal, match.opinion.fit, _release(manifest), *tuning)


def best_match(target: Target, manifests: Sequence[Manifest]) -> Match:
    """Failing a wheel that works as things stand, the official one of the same release, as in the plan."""
    matches = [_match(manifest, target) for manifest in manifests]
    fitting = sorted((m for m in matches if m.opinion.fit), key=lambda m: _merit(m, target), reverse=True)
    for release in sorted({_release(manifest) for manifest in manifests}, reverse=True):
        requirement, opinion = official_opinion(release, target)
        if opinion.fit:
            fitting.append(Match(requirement, None, opinion))
    if fitting:
        return max(fitting, key=lambda match: match.opinion.fit)
    gpus = join_capabilities(target.demand.capabilities) or "none"
    remedy = "Add this machine's snapshot to the lab, then run `tf-refit fleet --build` and publish."
    raise NothingFits(
        f"No wheel on the index fits {target.name} (GPUs: {gpus}):",
        [
            Problem(f"{m.manifest and m.manifest.wheel}: {' '.join(m.opinion.remarks)}", remedy)
            for m in matches
        ],
    )
