"""The official release that fits a machine, or why none does."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from packaging.version import Version

from tfrefit.core.checks import Check, Status
from tfrefit.core.versions import short
from tfrefit.doctor import shell
from tfrefit.doctor.examination import Patient, Prospect, findings_in, prospect_of
from tfrefit.doctor.libraries import CUDA
from tfrefit.doctor.model import CURED_BY_HAND, Finding, Remedy
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import built_alike, official_releases

_MOST_NEAR_MISSES = 2
_WITHOUT_ITS_CUDA = {"wrong-cuda", "cuda-missing", "wrong-platform"}


def nearness(wanted: Version, others: Iterable[Version]) -> Callable[[Version], tuple[int, ...]]:
    """A sort key: the fewest release series away, then the version itself, then the newer."""
    series = sorted({version.release[:2] for version in (wanted, *others)})

    def key(version: Version) -> tuple[int, ...]:
        steps = series.index(version.release[:2]) - series.index(wanted.release[:2])
        is_other = version.base_version != wanted.base_version
        return abs(steps), -steps, is_other, -version.micro, -(version.post or 0)

    return key


def pip(patient: Patient, *arguments: str) -> shell.Script:
    python = patient.machine.python
    return shell.command([python.path if python else "python", "-m", "pip", *arguments], patient.machine.os)


def _unchecked(prospect: Prospect) -> list[str]:
    return [one.name for one in prospect.outcomes if isinstance(one, Check) and one.status is Status.NOT_RUN]


def _remedy(release: Needs, prospect: Prospect, wanted: Needs, patient: Patient) -> Remedy:
    os, installed = patient.machine.os, patient.snapshot.tensorflow
    name = release.name.replace("_", "-")
    fit = "after these steps:" if prospect.folders or prospect.obstacles else "as it is."
    sentences = [
        f"Install the official {name} {release.version}, which fits {fit}",
        shell.path_step(prospect, os),
        *(finding.advice or finding.text for finding in findings_in(prospect.outcomes)),
    ]
    python = patient.machine.python
    if alike := built_alike(release, python.version if python else None):
        sentences.append(f"Built alike, and as good a fit: {', '.join(map(str, alike))}.")
    if release.version.major != wanted.version.major:
        sentences.append(f"Code written for TensorFlow {wanted.version.major} may need changes.")
    if unchecked := _unchecked(prospect):
        sentences.append(f"Not checked: {', '.join(unchecked)}.")
    script = shell.Script()
    # The distributions overwrite each other's files, and pip takes a local build for the release itself.
    if installed and (installed.name != name or installed.version.split("+")[0] == str(release.version)):
        script = pip(patient, "uninstall", "-y", installed.name)
    script += pip(patient, "install", f"{name}=={release.version}") + shell.path_fix(prospect, os)
    return Remedy("release", " ".join(filter(None, sentences)), *script.variants, str(release.version))


def _misfits(prospect: Prospect) -> list[Finding]:
    return [obstacle for obstacle in prospect.obstacles if obstacle.kind not in CURED_BY_HAND]


def _near_misses(prospects: dict[Needs, Prospect]) -> list[str]:
    """Releases whose CUDA is here, grouped by what stops them."""
    groups: dict[tuple[str, str], list[Needs]] = {}
    for release, prospect in prospects.items():
        if release.cuda and not _WITHOUT_ITS_CUDA & {obstacle.kind for obstacle in prospect.obstacles}:
            for obstacle in _misfits(prospect)[:1]:
                groups.setdefault((obstacle.kind, short(release.cuda)), []).append(release)
    lines = []
    for (_, cuda), releases in groups.items():
        oldest, newest = (pick(releases, key=lambda release: release.version) for pick in (min, max))
        span = " to ".join(dict.fromkeys((short(oldest.version), short(newest.version))))
        lines.append(f"Official {span} (CUDA {cuda}): {_misfits(prospects[oldest])[0].text}")
    return lines[:_MOST_NEAR_MISSES]


def official_remedy(wanted: Needs, patient: Patient) -> tuple[Remedy | None, list[str]]:
    """The nearest release that fits; failing that, the near misses."""
    releases = official_releases(patient.machine.os)
    near = nearness(wanted.version, (release.version for release in releases))
    releases.sort(key=lambda release: near(release.version))
    prospects = {release: prospect_of(release, patient) for release in releases if release != wanted}

    def effort(release: Needs) -> tuple[bool, bool]:
        prospect = prospects[release]
        return any(one.kind == "older-cuda" for one in findings_in(prospect.outcomes)), bool(prospect.folders)

    fitting = [one for one, seen in prospects.items() if not _misfits(seen) and CUDA not in _unchecked(seen)]
    if not fitting:
        return None, ["No official release fits this machine as it is.", *_near_misses(prospects)]
    best = min(fitting, key=effort)
    return _remedy(best, prospects[best], wanted, patient), []
