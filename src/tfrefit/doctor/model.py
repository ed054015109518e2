"""What doctor knows, what it finds, and what it advises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tfrefit.core.checks import Check, Status
from tfrefit.core.data import load_table

# Findings that neither call for another release or a rebuild, nor speak against one.
CURED_BY_HAND = frozenset({"no-driver", "driver-stub", "gpus-hidden", "msvc-runtime", "build-info"})


@dataclass(frozen=True)
class Rules:
    """configs/doctor.toml."""

    has_cuda_extra: str
    inherits_rpath: str
    needs_same_cudnn_minor: str
    cudnn_with_zlibwapi: str
    optional_libraries: frozenset[str]


def rules() -> Rules:
    return load_table("doctor", Rules)


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    blocking: bool = True  # The import fails, or a GPU is not usable.
    path_fix: tuple[str, ...] = ()  # Directories that cure it when searched first.
    advice: str | None = None  # A cure by hand that keeps the wheel and the toolkit.
    libraries: tuple[str, ...] = ()  # Those that are not found, in the order of loading.

    @property
    def is_cured_by_hand(self) -> bool:
        """Whether its advice keeps the wheel, the toolchain and the driver as they are."""
        return self.kind in CURED_BY_HAND or (self.kind == "shadowed" and self.advice is not None)


Outcome = Finding | Check


def passed(name: str, detail: str) -> Check:
    return Check(name, Status.PASSED, detail)


def not_checked(name: str, reason: str) -> Check:
    return Check(name, Status.NOT_RUN, reason)


@dataclass(frozen=True)
class Remedy:
    """One whole way out. The remedies of a diagnosis are alternatives."""

    kind: Literal["path", "manual", "release", "pip-cuda", "rebuild", "install"]
    text: str
    commands: tuple[str, ...] = ()  # For sh, or on Windows for cmd.exe.
    powershell: tuple[str, ...] = ()  # The same for PowerShell, where they differ.
    version: str | None = None  # The TensorFlow that it leads to, if it replaces the wheel.
    doubts: tuple[str, ...] = ()  # The open risks of a rebuild, which the text names too.


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    machine: str
    healthy: bool
    import_fails_at: str | None  # The first library that the import cannot find.
    findings: tuple[Finding, ...]
    passed: dict[str, str]
    not_checked: dict[str, str]
    remedies: tuple[Remedy, ...]
    ruled_out: tuple[str, ...]  # Remedies that one might think of, and why they fail here.
    format: int = 1
