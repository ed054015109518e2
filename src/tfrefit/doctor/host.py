"""Holds a wheel against the Python, the CPU and the C and C++ libraries."""

from __future__ import annotations

import re
from collections.abc import Iterator

from packaging.version import Version

from tfrefit.core.versions import series, short
from tfrefit.doctor.model import Finding, Outcome, not_checked, passed
from tfrefit.doctor.search import Search
from tfrefit.machine.model import Machine
from tfrefit.wheel.model import NeededLibrary, Needs

_LIBSTDCXX = NeededLibrary("libstdc++.so.6", at_import=True)


def _check_python(pythons: tuple[Version, ...], machine: Machine) -> Outcome:
    python = machine.python
    if python is None:
        return not_checked("Python", "none is known")
    if series(python.version) in pythons:
        return passed("Python", f"{python.version} ({python.path})")
    wanted = ", ".join(map(short, sorted(pythons)))
    text = f"It is for Python {wanted}, and {python.path} is {python.version}."
    return Finding("wrong-python", text, advice=f"Use an environment with Python {short(max(pythons))}.")


def _check_cpu(flags: tuple[str, ...], machine: Machine) -> Outcome:
    if not machine.cpu_flags:
        return not_checked("CPU", "its flags are not known")
    if lacking := [flag for flag in flags if flag not in machine.cpu_flags]:
        names = ", ".join(lacking).upper()
        return Finding("cpu-flags", f"It uses {names}, which this CPU lacks or a virtual machine hides.")
    return passed("CPU", f"has {', '.join(flags).upper()}")


def _check_glibc(needed: Version, machine: Machine) -> Outcome:
    if machine.glibc is None:
        return not_checked("glibc", "its version is not known")
    if machine.glibc < needed:
        return Finding("glibc", f"It needs glibc {needed}, and this machine has {machine.glibc}.")
    return passed("glibc", f"{machine.glibc}; it needs {needed}")


def _glibcxx_of(path: str, search: Search) -> Version | None:
    versions = re.findall(r"GLIBCXX_(3\.4(?:\.[0-9]{1,3})?)", search.view.read(path))
    return max(map(Version, versions), default=None)


def _check_libstdcxx(needed: Version, search: Search) -> Outcome:
    path = search.find(_LIBSTDCXX)
    has = _glibcxx_of(path, search) if path else None
    if path is None or has is None:
        return not_checked("libstdc++", "its version is not known")
    if has >= needed:
        return passed("libstdc++", f"GLIBCXX_{has}; it needs {needed}")
    newer = (copy for copy in search.copies(_LIBSTDCXX.file) if (_glibcxx_of(copy, search) or has) >= needed)
    fix = tuple(map(search.view.parent, newer))[:1] if search.can_be_overtaken(path) else ()
    return Finding("glibcxx", f"It needs GLIBCXX_{needed}, and {path} goes up to {has}.", path_fix=fix)


def check_host(needs: Needs, search: Search, machine: Machine) -> Iterator[Outcome]:
    if needs.pythons:
        yield _check_python(needs.pythons, machine)
    if needs.cpu_flags:
        yield _check_cpu(needs.cpu_flags, machine)
    if needs.glibc:
        yield _check_glibc(needs.glibc, machine)
    if needs.glibcxx:
        yield _check_libstdcxx(needs.glibcxx, search)
