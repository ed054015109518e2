"""What a wheel or an installed package needs, beside what it claims. Nothing is imported or unpacked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from tfrefit.core.errors import RefitError
from tfrefit.core.versions import series, short
from tfrefit.machine.model import OperatingSystem
from tfrefit.wheel.archive import open_wheel
from tfrefit.wheel.binaries import Binary, read_binaries
from tfrefit.wheel.build_info import BuildInfo, read_build_info
from tfrefit.wheel.claims import Claim, Verdict, judge
from tfrefit.wheel.evidence import (
    Evidence,
    compiled_toolkit_path,
    config_header,
    cuda_version_in,
    cudnn_version_in,
    read_config,
    read_cudnn_header,
)
from tfrefit.wheel.identity import Identity, read_identity
from tfrefit.wheel.installed import InstalledPackage
from tfrefit.wheel.loading import needed_libraries, opener, run_paths
from tfrefit.wheel.manifest import Manifest, read_manifest
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import official_needs
from tfrefit.wheel.package import Package
from tfrefit.wheel.preloads import with_search_of
from tfrefit.wheel.record import differs_from_record


@dataclass(frozen=True)
class Inspection:
    package: str  # What to import.
    needs: Needs
    build_info: Mapping[str, object]
    claims: tuple[Claim, ...]
    contradictions: tuple[str, ...]
    evidence: Evidence
    requires: tuple[str, ...] = ()  # Its Requires-Dist.
    manifest: Manifest | None = None


def _operating_system(package: Package, identity: Identity, binaries: tuple[Binary, ...]) -> OperatingSystem:
    tagged: set[OperatingSystem] = {
        "windows" if platform.startswith("win") else "linux"
        for platform in identity.platforms
        if platform != "any"
    }
    systems = {binary.os for binary in binaries} or tagged
    if len(systems) > 1 and len(tagged) != 1:
        raise RefitError(f"{package.origin} mixes Linux and Windows binaries.", package.remedy)
    return next(iter(systems if len(systems) == 1 else tagged), "linux")


def _architecture(identity: Identity, evidence: Evidence) -> str:
    if evidence.binaries:
        return (evidence.entry or evidence.binaries[0]).arch
    return "aarch64" if any(tag.endswith(("aarch64", "arm64")) for tag in identity.platforms) else "x86_64"


def _build_info_edits(package: Package, info: BuildInfo) -> Iterator[str]:
    if differs_from_record(package, name := package.build_info_name()):
        yield f"{name} was edited after the wheel was made: it differs from RECORD"
    if info.code_lines:
        yield f"build_info.py was edited: line {info.code_lines[0]} is code, which no build writes"


def doubts_about_config(package: Package, evidence: Evidence) -> Iterator[str]:
    """Why cuda_config.h cannot be trusted as a witness."""
    if (name := config_header(package)) and differs_from_record(package, name):
        yield f"{name} was edited after the wheel was made: it differs from RECORD"
    cuda, cudnn = evidence.configured_cuda, cudnn_version_in(evidence.config.get("CUDNN"))
    if cuda and evidence.by_imports and (against := evidence.import_against(cuda)):
        yield f"cuda_config.h says CUDA {cuda}, but {against}"
    if cudnn and evidence.cudnn and cudnn.major != evidence.cudnn.major:
        yield f"cuda_config.h says cuDNN {cudnn}, but {evidence.witness('cudnn')}"


def _is_generators_slip(claim: Claim, values: Mapping[str, object]) -> bool:
    """From 2.3 the runtime's name is made from the toolkit's version, and nothing reads it."""
    return claim.key == "cudart_dll_name" and claim.value == f"cudart{values.get('cuda_version')}.dll"


def _cuda(evidence: Evidence, claims: tuple[Claim, ...]) -> Version | None:
    if len(evidence.cudas) == 1:
        return evidence.cudas[0]
    for claim in claims:
        version = cuda_version_in(claim.value) if claim.key.startswith("cuda_version") else None
        if version and claim.verdict is Verdict.UNVERIFIED:
            return Version(short(version))
    return min(evidence.cudas, default=None)


def _official_twin(needs: Needs) -> Needs | None:
    row = official_needs(needs.version, needs.os) if not needs.version.local else None
    # Someone's own build keeps the name and the version, but hardly ever the list of GPUs too.
    return row if row and (row.arch, row.cuda, row.sass) == (needs.arch, needs.cuda, needs.sass) else None


def _with_stated(needs: Needs, manifest: Manifest | None) -> Needs:
    """Adds what no binary shows, as the manifest or the table of official releases states it."""
    if not (stated := manifest or _official_twin(needs)):
        return needs
    if stated.cudnn and needs.cudnn and needs.cudnn.release == (stated.cudnn.major,):
        needs = replace(needs, cudnn=series(stated.cudnn))
    needs = replace(needs, cpu_flags=stated.cpu_flags)
    return with_search_of(manifest, needs) if manifest else needs


def inspect_package(package: Package) -> Inspection:
    info, identity = read_build_info(package), read_identity(package)
    if any(platform.startswith("macosx") for platform in identity.platforms):
        raise RefitError(
            f"{package.origin} is for macOS, which has no CUDA.", "Give a Linux or Windows wheel."
        )
    binaries = read_binaries(package)
    system = _operating_system(package, identity, binaries)
    evidence = Evidence(
        system, binaries, read_config(package), read_cudnn_header(package), compiled_toolkit_path(package)
    )
    values = info.values
    claims = tuple(judge(key, value, evidence) for key, value in values.items())
    wrong = [claim for claim in claims if claim.verdict is Verdict.CONTRADICTED]
    edits = [*_build_info_edits(package, info), *doubts_about_config(package, evidence)]
    self_check = package.text(package.find("/python/platform/self_check.py"))
    needs = Needs(
        name=identity.name,
        version=identity.version,
        os=evidence.os,
        arch=_architecture(identity, evidence),
        pythons=identity.pythons,
        cuda=_cuda(evidence, claims),
        cudnn=evidence.cudnn
        or cudnn_version_in(values.get("cudnn_version", values.get("cudnn_version_number"))),
        libraries=needed_libraries(evidence, identity.version, self_check, values),
        sass=tuple(sorted(evidence.sass)),
        ptx=tuple(sorted(evidence.ptx)),
        glibc=evidence.newest_symbol("GLIBC"),
        glibcxx=evidence.newest_symbol("GLIBCXX"),
        contradictions=(*(str(claim) for claim in wrong if not _is_generators_slip(claim, values)), *edits),
        run_paths=run_paths(evidence),
        has_runpath=binary.has_runpath if (binary := opener(evidence)) else None,
        requires=identity.requires,
    )
    contradictions = (*map(str, wrong), *edits)
    manifest = read_manifest(package)
    needs = _with_stated(needs, manifest)
    return Inspection(
        identity.package, needs, values, claims, contradictions, evidence, identity.requires, manifest
    )


def inspect_wheel(path: Path) -> Inspection:
    """`path` is a wheel, an installed package's directory, or the site-packages that holds one."""
    if path.is_dir():
        return inspect_package(InstalledPackage(path))
    with open_wheel(path) as archive:
        return inspect_package(archive)
