"""The official release that fits a machine, or why none does."""

from __future__ import annotations

from tfrefit.core.versions import by_nearness, short
from tfrefit.doctor import shell
from tfrefit.doctor.fit import Examination, examine, findings_in
from tfrefit.doctor.model import Remedy
from tfrefit.machine.model import Machine
from tfrefit.machine.snapshot import Snapshot
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import built_alike, official_releases

_MOST_NEAR_MISSES = 2
_WITHOUT_ITS_CUDA = {"wrong-cuda", "cuda-missing", "wrong-platform"}


def pip(machine: Machine, *arguments: str) -> shell.Script:
    python = machine.python
    return shell.command([python.path if python else "python", "-m", "pip", *arguments], machine.os)


def _remedy(release: Needs, seen: Examination, wanted: Needs, snapshot: Snapshot, machine: Machine) -> Remedy:
    os, installed = machine.os, snapshot.tensorflow
    name = release.name.replace("_", "-")
    fit = "after these steps:" if seen.folders or seen.obstacles else "as it is."
    sentences = [
        f"Install the official {name} {release.version}, which fits {fit}",
        shell.path_step(seen, os),
        *(finding.advice or finding.text for finding in findings_in(seen.at_best)),
    ]
    python = machine.python
    if alike := built_alike(release, python.version if python else None):
        sentences.append(f"Built alike, and as good a fit: {', '.join(map(str, alike))}.")
    if release.version.major != wanted.version.major:
        sentences.append(f"Code written for TensorFlow {wanted.version.major} may need changes.")
    if seen.unchecked:
        sentences.append(f"Not checked: {', '.join(seen.unchecked)}.")
    script = shell.Script()
    # The distributions overwrite each other's files, and pip takes a local build for the release itself.
    if installed and (installed.name != name or installed.version.split("+")[0] == str(release.version)):
        script = pip(machine, "uninstall", "-y", installed.name)
    script += pip(machine, "install", f"{name}=={release.version}") + shell.path_fix(seen, os)
    return Remedy("release", " ".join(filter(None, sentences)), *script.variants, str(release.version))


def _near_misses(examined: dict[Needs, Examination]) -> list[str]:
    """Releases whose CUDA is here, grouped by what stops them."""
    groups: dict[tuple[str, str], list[Needs]] = {}
    for release, seen in examined.items():
        if release.cuda and not _WITHOUT_ITS_CUDA & {obstacle.kind for obstacle in seen.obstacles}:
            for obstacle in seen.misfits[:1]:
                groups.setdefault((obstacle.kind, short(release.cuda)), []).append(release)
    lines = []
    for (_, cuda), releases in groups.items():
        oldest, newest = (pick(releases, key=lambda release: release.version) for pick in (min, max))
        span = " to ".join(dict.fromkeys((short(oldest.version), short(newest.version))))
        lines.append(f"Official {span} (CUDA {cuda}): {examined[oldest].misfits[0].text}")
    return lines[:_MOST_NEAR_MISSES]


def official_remedy(wanted: Needs, snapshot: Snapshot, machine: Machine) -> tuple[Remedy | None, list[str]]:
    """The nearest release that fits; failing that, the near misses."""
    official = {release.version: release for release in official_releases(machine.os)}
    releases = [official[version] for version in by_nearness(wanted.version, official)]
    examined = {release: examine(release, snapshot, machine) for release in releases if release != wanted}

    def effort(release: Needs) -> tuple[bool, ...]:
        kinds = {one.kind for one in findings_in(examined[release].at_best)}
        return "shadowed" in kinds, "older-cuda" in kinds, bool(examined[release].folders)

    fitting = [one for one, seen in examined.items() if seen.fit]
    if not fitting:
        return None, ["No official release fits this machine as it is.", *_near_misses(examined)]
    best = min(fitting, key=effort)
    return _remedy(best, examined[best], wanted, snapshot, machine), []
