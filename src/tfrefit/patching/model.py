"""A patch, and the combination that it is chosen for."""

from __future__ import annotations

from dataclasses import dataclass

from packaging.version import Version

from tfrefit.machine.model import Compiler, OperatingSystem


@dataclass(frozen=True)
class Combination:
    tensorflow: Version
    os: OperatingSystem
    cuda: Version
    cudnn: Version
    compiler: Compiler


@dataclass(frozen=True)
class Patch:
    name: str
    path: str
    sha256: str
    symptom: str
