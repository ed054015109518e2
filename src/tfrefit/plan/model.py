"""Every decision about one build, made before anything is downloaded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from packaging.version import Version

from tfrefit.core.errors import Limit, Problem
from tfrefit.core.versions import Capability
from tfrefit.machine.model import Compiler, Component, CudaToolkit, OperatingSystem, Python, Tool
from tfrefit.patching.model import Cure, Patch
from tfrefit.releases import BazelNeed

CudaCompiler = Literal["nvcc", "clang", "none"]


class Verdict(Enum):
    TESTED = "tested upstream"
    EXPECTED = "expected to work"
    AT_RISK = "at risk"
    NEEDS_PATCHES = "needs patches"
    FORCED = "forced"
    IMPOSSIBLE = "impossible"

    @property
    def in_words(self) -> str:
        """For people. The values are for JSON and stored plans."""
        plainer = {Verdict.TESTED: "as TensorFlow tests it", Verdict.NEEDS_PATCHES: "patched for you"}
        return plainer.get(self, self.value)


@dataclass(frozen=True)
class Notes:
    """What one part of the decision has to say."""

    problems: tuple[Problem, ...] = ()
    doubts: tuple[str, ...] = ()  # Open risks: known or suspected faults that nothing here cures.
    warnings: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()

    def __add__(self, other: Notes) -> Notes:
        if not (other.problems or other.doubts or other.warnings or other.reasons):
            return self
        return Notes(
            self.problems + other.problems,
            self.doubts + other.doubts,
            self.warnings + other.warnings,
            self.reasons + other.reasons,
        )

    @property
    def limits(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if isinstance(problem, Limit))

    def overruled(self) -> Notes:
        doubts = tuple(f"{limit.cause} Carrying on, because of --force." for limit in self.limits)
        problems = tuple(problem for problem in self.problems if not isinstance(problem, Limit))
        return Notes(problems, doubts + self.doubts, self.warnings, self.reasons)


def refuse(cause: str, next_step: str) -> Notes:
    return Notes(problems=(Problem(cause, next_step),))


def past_limit(cause: str, next_step: str) -> Notes:
    return Notes(problems=(Limit(cause, next_step),))


@dataclass(frozen=True)
class Packaging:
    """How a tree turns into a wheel. Paths are relative to the workspace."""

    targets: tuple[str, ...]
    flags: tuple[str, ...] = ()  # For `bazel build`, beyond those in the rc.
    packer: tuple[str, ...] = ()  # Run after Bazel; "{destination}" stands for an empty directory.
    wheel_directory: str | None = None  # Where Bazel itself leaves the wheel, if there is no packer.


@dataclass(frozen=True)
class Recipe:
    tag: str
    version: Version
    era: str
    os: OperatingSystem
    arch: str
    python: Python
    cuda: CudaToolkit | None  # Both are None in a build for the CPU alone.
    cudnn: Component | None
    compiler: Compiler
    cuda_compiler: CudaCompiler
    capabilities: tuple[Capability, ...]
    bazel: BazelNeed
    packaging: Packaging
    verdict: Verdict
    local_version: str  # PEP 440, without the "+".
    nccl: Component | None = None
    tensorrt: Component | None = None
    xla: bool = True
    cpu_flags: tuple[str, ...] = ()
    glibc: Version | None = None
    patches: tuple[Patch, ...] = ()  # Those of the cures that are for the tree itself.
    build_packages: tuple[str, ...] = ()  # Requirements for the build's own Python environment.
    bazel_env: Mapping[str, str] = field(default_factory=dict)  # BAZEL_VC and the like.
    path_dirs: tuple[str, ...] = ()  # Go before PATH for Bazel and the packer. On Linux, the binutils.
    links: Mapping[str, str] = field(default_factory=dict)  # Under Places.links -> installed file or folder.
    # A folder under Places.links -> glob patterns whose matches are linked into it. See layout.all_links.
    merges: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    traits: tuple[str, ...] = ()  # Those of configs/eras.toml that this tree has.
    library_path: tuple[str, ...] = ()  # LD_LIBRARY_PATH inside Bazel's actions.
    output_root: str | None = None  # On Windows, a short one for Bazel.
    rc_imports: tuple[str, ...] = ()  # Lines that the tree's .bazelrc must gain.
    setup_scripts: tuple[tuple[str, ...], ...] = ()  # Python scripts of the tree; "{workspace}" is its root.
    rehearsal: str | None = None  # The rehearsal that fits this tag, if one does.
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    cures: tuple[Cure, ...] = ()
    bazel_options: tuple[str, ...] = ()  # The user's.
    without: tuple[str, ...] = ()
    system_libs: tuple[str, ...] = ()
    forced: bool = False
    doubts: tuple[str, ...] = ()  # Those of the warnings that are open risks.
    gpus: tuple[Capability, ...] = ()  # Those asked for, where one is newer than the toolkit.
    pinned_packages: tuple[str, ...] = ()  # The versions of build_packages that an earlier build had.
    cpu_needs: tuple[str, ...] = ()  # cpu_flags and those that the user's options bring, if they bring any.
    cures_left_out: tuple[str, ...] = ()  # The names of those that --no-patches did without.
    for_glibc: str | None = None  # As --glibc gave it.
    tools: tuple[Tool, ...] = ()  # What is fetched for this build.
    # Where the wheel finds each library, if that is not where the build does. It gets the others from pip.
    runs_with: Mapping[str, str] | None = None

    @property
    def verdict_in_words(self) -> str:
        if self.verdict is Verdict.NEEDS_PATCHES and self.cures_left_out:
            return "likely to fail, since patches are off"
        if self.verdict is Verdict.IMPOSSIBLE:
            return "impossible, and tried only because patches are off"
        return self.verdict.in_words

    @property
    def toolkit(self) -> CudaToolkit:
        """`cuda`, for code that runs only in a build for GPUs."""
        assert self.cuda
        return self.cuda

    @property
    def components(self) -> tuple[Component, ...]:
        """Those of cuDNN, NCCL and TensorRT that the build uses."""
        return tuple(filter(None, (self.cudnn, self.nccl, self.tensorrt)))

    @property
    def nvidia_libraries(self) -> list[str]:
        toolkit = self.cuda.libraries.values() if self.cuda else ()
        return [*toolkit, *(part.library for part in self.components if part.library)]

    @property
    def compute(self) -> tuple[Capability, ...]:
        """The --compute that gives this recipe. `capabilities` is the code that the wheel holds."""
        return self.gpus or self.capabilities


@dataclass(frozen=True)
class Places:
    """Directories of our own that the rc names."""

    python: str  # The interpreter of the build's own environment.
    site_packages: str
    tools: str  # Holds patchelf; must be on PATH inside Bazel's actions.
    links: str  # Holds Recipe.links.
