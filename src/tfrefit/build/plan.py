"""A recipe with its source, its Bazel and its directories: all that `build` needs."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from tfrefit.core.documents import fingerprint
from tfrefit.core.environments import interpreter_of, scripts_directory
from tfrefit.core.home import Area
from tfrefit.core.versions import short
from tfrefit.dependencies.model import Supply
from tfrefit.dependencies.store import Store
from tfrefit.patching.model import Edit
from tfrefit.plan.model import Places, Recipe
from tfrefit.source.model import Bazel, SourceTree
from tfrefit.wheel.manifest import Origins

USER_RC = ".bazelrc.user"


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    source: SourceTree
    bazel: Bazel
    toolchain_digest: str
    rehearsal: bool = False
    rules: str | None = None
    headers: str | None = None
    output_root: str | None = None
    remote_cache: str | None = None
    remote_executor: str | None = None
    offline: Path | None = None  # An unpacked bundle.
    jobs: int | None = None
    out: str | None = None
    supply: Supply = field(default_factory=Supply)
    format: int = 1
    no_patches: bool = False
    origins: Origins = field(default_factory=Origins)
    repeats: str | None = None  # The sha256 of the wheel that --from-manifest named.
    speedups: bool = True

    @property
    def tree_edits(self) -> list[Edit]:
        return [edit for cure in self.recipe.cures if not cure.dependency for edit in cure.edits]

    @property
    def key(self) -> str:
        """Plans that differ only in what Bazel tracks by itself share a workspace, and so their objects."""
        patches = [patch.sha256 for patch in self.recipe.patches]
        return fingerprint(
            self.source.sha256,
            [*patches, *self.tree_edits],
            self.rehearsal,
            self.toolchain_digest,
            self.recipe.python,
            self.bazel.version,
        )[:8]

    @property
    def decisions(self) -> str:
        """Equal for plans that ask the same of Bazel."""
        return fingerprint(self.key, self.recipe, self.own_options, self.supply.replacements)

    @property
    def title(self) -> str:
        what = f"{self.recipe.tag}+{self.recipe.local_version} for Python {short(self.recipe.python.version)}"
        return f"a rehearsal of {what}" if self.rehearsal else what

    @property
    def work(self) -> Path:
        return Area.WORK.path / self.key

    @property
    def workspace(self) -> Path:
        # Some releases' packers look for a link called bazel-tensorflow, which Bazel names after this folder.
        return self.work / "tensorflow"

    @property
    def own_options(self) -> tuple[str, ...]:
        """The lines of the .bazelrc.user that someone has put in the workspace."""
        path = self.workspace / USER_RC
        return tuple(path.read_text(errors="replace").splitlines()) if path.is_file() else ()

    @property
    def repository_cache(self) -> Path:
        return self.offline / "repository-cache" if self.offline else Area.REPOSITORY_CACHE.path

    @property
    def store(self) -> Store:
        # A patch may change a pin, but a rehearsal's workspace has lost the tree's WORKSPACE.
        tree = self.workspace if self.workspace.is_dir() and not self.rehearsal else self.source.path
        return Store(tree, self.repository_cache, self.supply.replacements)

    @property
    def output_base(self) -> Path:
        return (Path(self.output_root) if self.output_root else Area.BAZEL_OUTPUT.path) / self.key

    @property
    def download_log(self) -> Path:
        return self.work / "downloads.log"

    @property
    def temporary(self) -> Path:
        return self.output_base / "tmp"

    @property
    def packing(self) -> Path:
        # The packer's paths are 213 characters longer than this, and Windows allows 259.
        return (self.output_base if self.recipe.os == "windows" else self.work) / "packing"


def environment_of(recipe: Recipe) -> Path:
    return Area.ENVIRONMENTS.path / fingerprint(recipe.python, recipe.build_packages, *recipe.pinned_packages)


def places_of(recipe: Recipe) -> Places:
    environment = environment_of(recipe)
    library = "Lib" if os.name == "nt" else f"lib/python{short(recipe.python.version)}"
    return Places(
        python=interpreter_of(environment).as_posix(),
        site_packages=(environment / library / "site-packages").as_posix(),
        tools=scripts_directory(environment).as_posix(),
        links=(Area.ENVIRONMENTS.path / f"links-{fingerprint(recipe.links, recipe.merges)}").as_posix(),
    )
