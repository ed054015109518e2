"""configs/doctor.toml."""

from __future__ import annotations

from dataclasses import dataclass

from tfrefit.core.data import load_table


@dataclass(frozen=True)
class Rules:
    has_cuda_extra: str
    inherits_rpath: str
    needs_same_cudnn_minor: str
    cudnn_with_zlibwapi: str
    optional_libraries: frozenset[str]


def rules() -> Rules:
    return load_table("doctor", Rules)
