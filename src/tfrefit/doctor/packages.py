"""The Python packages beside TensorFlow: those that break it, and those that a change would break."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfrefit.core.versions import short, version_or_none, within
from tfrefit.doctor.model import Finding, Outcome, passed, rules
from tfrefit.doctor.variables import variable
from tfrefit.machine.collector import TENSORFLOW_PACKAGE
from tfrefit.machine.snapshot import Snapshot
from tfrefit.wheel.caps import PackageRule, rules_for
from tfrefit.wheel.model import Needs

_NVIDIA_LIBRARY = re.compile(r"nvidia-(?:cudnn|nccl|cublas|cuda-runtime)(?:-cu[0-9]+)?")
_FRAMEWORKS = {"torch": "PyTorch", "jaxlib": "JAX"}


def _is_on(snapshot: Snapshot, name: str | None) -> bool:
    return (name and variable(snapshot, name)) in ("1", "true", "True", "python")


def _rules_for(needs: Needs, snapshot: Snapshot) -> Iterator[PackageRule]:
    installed = snapshot.tensorflow
    records = re.compile(rf"conda-meta.tensorflow[-a-z]*-{re.escape(str(needs.version))}-")
    is_condas = installed and any(map(records.search, snapshot.files))
    for rule in rules_for(
        needs.version, needs.requires, snapshot.python.version if snapshot.python else None
    ):
        holds = (not rule.when or _is_on(snapshot, rule.when)) and not _is_on(snapshot, rule.unless)
        if holds and not (rule.pip_only and is_condas):
            texts = (rule.needs, rule.example, rule.pin or rule.needs)
            wanted, example, pin = (text.format(series=short(needs.version)) for text in texts)
            yield replace(rule, needs=wanted, example=example, pin=rule.name + pin)


def _is_broken(rule: PackageRule, snapshot: Snapshot) -> bool:
    if (version := version_or_none(snapshot.packages.get(rule.name, ""))) is None:
        return bool(rule.when) and rule.name in snapshot.looked_for
    return not within(version, rule.needs)


def pins_for(needs: Needs, snapshot: Snapshot, *, is_installing: bool) -> list[PackageRule]:
    """What pip must be told. Left alone it may pick a version that is too new."""

    def is_undeclared(rule: PackageRule) -> bool:
        return is_installing and bool(rule.undeclared and within(needs.version, rule.undeclared))

    wanted = [
        rule for rule in _rules_for(needs, snapshot) if _is_broken(rule, snapshot) or is_undeclared(rule)
    ]
    # An install would replace even one that only makes noise, since the wheel's requirements rule it out.
    weighty = {rule.name for rule in wanted if is_installing or rule.harm != "noise"}
    return list({rule.name: rule for rule in wanted if rule.name in weighty}.values())


def replaced_by(pins: Iterable[PackageRule], snapshot: Snapshot) -> dict[str, str]:
    """The installed packages that these pins replace, each with its likely successor."""
    return {
        pin.name: pin.example for pin in pins if pin.name in snapshot.packages and _is_broken(pin, snapshot)
    }


def _unmet(line: str, versions: Mapping[str, str], snapshot: Snapshot) -> Requirement | None:
    """The requirement, if it holds for this Python and rules out the version given."""
    python = snapshot.python
    facts = {"extra": "", "sys_platform": "win32" if snapshot.os == "windows" else "linux"}
    facts |= {"platform_system": snapshot.os.title(), "platform_machine": snapshot.arch}
    if python:
        facts |= {"python_version": short(python.version), "python_full_version": str(python.version)}
    with suppress(ValueError):  # pip ignores what it cannot read, too.
        wanted = Requirement(line)
        version = version_or_none(versions.get(canonicalize_name(wanted.name), ""))
        if version and (not wanted.marker or wanted.marker.evaluate(facts)):
            return None if wanted.specifier.contains(version, prereleases=True) else wanted
    return None


def objection_to(versions: Mapping[str, str], snapshot: Snapshot) -> str | None:
    """How installing these would harm another package. Completes "it would ..."."""
    for owner, _, line in (each.partition(": ") for each in snapshot.constraints):
        is_own = owner in rules().own_packages or owner in versions or TENSORFLOW_PACKAGE.match(owner)
        if not is_own and (wanted := _unmet(line, versions, snapshot)):
            return f"break {owner}, which needs {wanted.name}{wanted.specifier}"
    return None


def nvidia_wheels(snapshot: Snapshot) -> list[str]:
    """Those that another set would replace. cuDNN's and NCCL's have the same files for every CUDA."""
    records = (re.search(r"(nvidia_\w+)-([\d.]+)\.dist-info", path) for path in snapshot.files)
    # Only a snapshot that lists no packages leaves it to the files, which may be another Python's.
    known = snapshot.packages or {canonicalize_name(found[1]): found[2] for found in records if found}
    names = sorted(filter(_NVIDIA_LIBRARY.fullmatch, known), key=lambda name: ("cudnn" not in name, name))
    return [f"{name} {known[name]}" for name in names]


def users_of_nvidia_wheels(snapshot: Snapshot) -> str:
    names = [title for name, title in _FRAMEWORKS.items() if name in snapshot.packages]
    return " and ".join(names) or "another package, such as PyTorch,"


def check_packages(needs: Needs, snapshot: Snapshot) -> Iterator[Outcome]:
    judged, seen = set(), {}
    pins = {rule.name: rule.pin for rule in pins_for(needs, snapshot, is_installing=False)}
    for rule in _rules_for(needs, snapshot):
        has = snapshot.packages.get(rule.name)
        if _is_broken(rule, snapshot) and rule.name not in judged:
            judged.add(rule.name)
            found = f"{rule.name} {has} is installed" if has else "none is installed"
            text = f"It needs {rule.name}{rule.needs}, since {rule.because}, and {found}."
            yield Finding(
                "package", text, rule.harm != "noise", advice=f"Install {pins.get(rule.name, rule.pin)}."
            )
        elif has:
            seen[rule.name] = has
    others = {name: version for name, version in snapshot.packages.items() if name not in judged}
    for line in needs.requires or ():
        if not line.startswith("tensorflow") and (wanted := _unmet(line, others, snapshot)):
            has = others[canonicalize_name(wanted.name)]
            text = f"It asks for {wanted.name}{wanted.specifier}, and {has} is installed."
            yield Finding("package-range", text, blocking=False)
    if fine := [f"{name} {has}" for name, has in seen.items() if name not in judged]:
        yield passed("Python packages", ", ".join(fine))


def stops_import(needs: Needs, snapshot: Snapshot) -> str | None:
    """The package at which the import fails."""
    broken = (rule for rule in _rules_for(needs, snapshot) if _is_broken(rule, snapshot))
    return next((rule.name for rule in broken if rule.harm == "import"), None)
