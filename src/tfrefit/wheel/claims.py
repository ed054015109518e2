"""Holds each value of build_info against the evidence."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from packaging.version import Version

from tfrefit.core.versions import Capability, join_capabilities, series, short, split_list
from tfrefit.wheel.evidence import Evidence, cuda_version_in, cudnn_version_in
from tfrefit.wheel.model import DRIVER


class Verdict(Enum):
    AGREES = "agrees"
    INCOMPLETE = "incomplete"  # True as far as it goes: '10' for CUDA 10.1.
    CONTRADICTED = "contradicted"
    UNVERIFIED = "unverified"


@dataclass(frozen=True)
class Claim:
    key: str
    value: object
    verdict: Verdict
    evidence: str = ""
    correction: object = None  # The right value, where this one is not and the evidence gives it.

    def __str__(self) -> str:
        return f"build_info says {self.key} = {self.value!r}, but {self.evidence}"


class _Finding(NamedTuple):
    verdict: Verdict
    evidence: str = ""
    correction: object = None


_UNVERIFIED = _Finding(Verdict.UNVERIFIED)


def _compared(value: object, truth: object, evidence: str) -> _Finding:
    if type(value) is type(truth) and str(value).lower() == str(truth).lower():
        return _Finding(Verdict.AGREES, evidence)
    return _Finding(Verdict.CONTRADICTED, evidence, truth)


def spell_cuda(cuda: Version, *, as_dll_suffix: bool) -> str:
    return f"64_{cuda.major}{cuda.minor}" if as_dll_suffix else short(cuda)


def spell_cudnn(cudnn: Version, *, as_dll_suffix: bool) -> str:
    return f"64_{cudnn.major}" if as_dll_suffix else str(cudnn.major)


def spell_capabilities(sass: Collection[Capability], ptx: Collection[Capability]) -> list[str]:
    return [f"{'compute' if each in ptx else 'sm'}_{each.digits}" for each in sorted({*sass, *ptx})]


def uses_dll_suffixes(key: str, os: str) -> bool:
    """On Windows the dictionary has '64_112' where the variables had '11.2'."""
    return os == "windows" and not key.endswith("_number")


def _cuda_witness(evidence: Evidence) -> str:
    first, *later = map(short, evidence.cudas)
    if not evidence.dating_import:
        return f"{evidence.witness('cudart')}, built for CUDA {first}"
    if evidence.cudas != evidence.by_imports:
        return f"{evidence.dating_import}, built for CUDA {first} (cuda_config.h)"
    return f"{evidence.dating_import}, of CUDA {first}" + (f" to {later[-1]}" if later else "")


def _cuda(key: str, value: object, evidence: Evidence) -> _Finding:
    if not evidence.cudas:
        return _UNVERIFIED
    claimed, witness = cuda_version_in(value), _cuda_witness(evidence)
    sole = evidence.cudas[0] if len(evidence.cudas) == 1 else None
    truth = sole and spell_cuda(sole, as_dll_suffix=uses_dll_suffixes(key, evidence.os))
    if value == "" or (claimed and any(claimed.release == (cuda.major,) for cuda in evidence.cudas)):
        return _Finding(Verdict.INCOMPLETE, witness, truth)
    if claimed and sole and short(claimed) == short(sole):
        return _Finding(Verdict.AGREES, witness)
    if claimed and evidence.cudas != (evidence.configured_cuda,) and not evidence.import_against(claimed):
        return _Finding(Verdict.UNVERIFIED, witness)
    return _Finding(Verdict.CONTRADICTED, witness, truth)


def _cudnn(key: str, value: object, evidence: Evidence) -> _Finding:
    if not evidence.cudnn:
        return _UNVERIFIED
    claimed, witness = cudnn_version_in(value), evidence.witness("cudnn")
    said, known = series(claimed).release if claimed else (), evidence.cudnn.release
    if len(known) > 1:
        witness += f", built for cuDNN {evidence.cudnn}"
    if said and said[: len(known)] == known[: len(said)]:
        return _Finding(Verdict.AGREES if len(said) <= len(known) else Verdict.UNVERIFIED, witness)
    truth = spell_cudnn(evidence.cudnn, as_dll_suffix=uses_dll_suffixes(key, evidence.os))
    return _Finding(Verdict.INCOMPLETE if value == "" else Verdict.CONTRADICTED, witness, truth)


def _library(key: str, value: object, evidence: Evidence) -> _Finding:
    name = key.removesuffix("_dll_name")
    if not (file := evidence.file_of(name)):
        return _UNVERIFIED
    if name in evidence.nvidia_imports or file == evidence.configured_file(name):
        return _compared(value, file, evidence.witness(name))
    return _compared(value, file, f"{_cuda_witness(evidence)}, whose runtime is {file}")


def _driver(_: str, value: object, evidence: Evidence) -> _Finding:
    file = DRIVER[evidence.os]
    imported = next((entry for entry in evidence.imports if entry.file.lower() == file), None)
    if not imported and not evidence.cudas:
        return _UNVERIFIED
    return _compared(value, file, str(imported or f"CUDA's driver is always {file}"))


def _msvc_runtime(_: str, value: object, evidence: Evidence) -> _Finding:
    imports = [entry for entry in evidence.imports if re.fullmatch(r"(?i)msvcp[0-9_]+\.dll", entry.file)]
    if not imports:
        return _UNVERIFIED
    main = min(imports, key=lambda entry: len(entry.file))
    claimed = str(value).lower().split(",")
    # Upstream also names msvcp140_1.dll, to tell the 2019 runtime from older ones.
    family = re.escape(main.file.lower().removesuffix(".dll"))
    if all(re.fullmatch(rf"{family}(_\w+)?\.dll", file) for file in claimed):
        return _Finding(Verdict.AGREES, str(main))
    return _Finding(Verdict.CONTRADICTED, str(main), main.file.lower())


def _is_cuda(_: str, value: object, evidence: Evidence) -> _Finding:
    return _compared(value, True, evidence.sign_of_cuda) if evidence.sign_of_cuda else _UNVERIFIED


def _is_rocm(_: str, value: object, evidence: Evidence) -> _Finding:
    return _compared(value, False, evidence.sign_of_cuda) if evidence.sign_of_cuda else _UNVERIFIED


def _is_tensorrt(_: str, value: object, evidence: Evidence) -> _Finding:
    imported = evidence.nvidia_imports.get("nvinfer")
    return _compared(value, True, str(imported)) if imported else _UNVERIFIED


def _capabilities(_: str, value: object, evidence: Evidence) -> _Finding:
    sass, ptx = evidence.sass, evidence.ptx
    if not sass and not ptx:
        return _UNVERIFIED
    main, *others = evidence.kernel_holders
    holders = f"{main.file} and {len(others)} more hold" if others else f"{main.file} holds"
    witness = f"{holders} SASS {join_capabilities(sass) or 'none'} and PTX {join_capabilities(ptx) or 'none'}"
    truth = spell_capabilities(sass, ptx)
    claimed = set()
    for word in value if isinstance(value, (list, tuple)) else split_list(str(value)):
        match = re.fullmatch(r"(sm_|compute_)?([0-9]{1,2})\.?([0-9])[af]?", str(word))
        capability = Capability(int(match[2]), int(match[3])) if match else None
        if not match or capability not in {"sm_": sass, "compute_": ptx}.get(match[1], sass | ptx):
            return _Finding(Verdict.CONTRADICTED, witness, truth)
        claimed.add(capability)
    return (
        _Finding(Verdict.INCOMPLETE, witness, truth) if sass - claimed else _Finding(Verdict.AGREES, witness)
    )


_JUDGES: Mapping[str, Callable[[str, object, Evidence], _Finding]] = {
    "cuda_compute_capabilities": _capabilities,
    "cuda_version": _cuda,
    "cuda_version_number": _cuda,
    "cudart_dll_name": _library,
    "cudnn_dll_name": _library,
    "cudnn_version": _cudnn,
    "cudnn_version_number": _cudnn,
    "is_cuda_build": _is_cuda,
    "is_rocm_build": _is_rocm,
    "is_tensorrt_build": _is_tensorrt,
    "msvcp_dll_name": _msvc_runtime,
    "msvcp_dll_names": _msvc_runtime,
    "nvcuda_dll_name": _driver,
}
KNOWN_KEYS = (*_JUDGES, "cpu_compiler")


def judge(key: str, value: object, evidence: Evidence) -> Claim:
    if key not in _JUDGES:
        return Claim(key, value, Verdict.UNVERIFIED)
    if evidence.entry and not evidence.sign_of_cuda and key.startswith(("is_cuda", "cuda", "cudnn")):
        witness = f"{evidence.entry.file} and the rest hold no CUDA code and load none"
        if value:
            return Claim(key, value, Verdict.CONTRADICTED, witness, type(value)())
        return Claim(key, value, Verdict.AGREES, witness)
    return Claim(key, value, *_JUDGES[key](key, value, evidence))
