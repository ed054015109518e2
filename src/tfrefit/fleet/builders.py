"""The toolchains that can make a wheel, and the recipe that each would follow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from tfrefit.core.settings import Settings
from tfrefit.core.versions import Capability, join_capabilities, series
from tfrefit.fleet.fit import Offer, Platform, Target
from tfrefit.machine.model import Machine, Toolchain
from tfrefit.plan.decide import decide
from tfrefit.plan.installs import toolchain_for
from tfrefit.plan.model import Recipe


@dataclass(frozen=True)
class Builder:
    name: str
    toolchain: Toolchain
    offer: Offer

    @property
    def likeness(self) -> tuple[object, ...]:
        """Builders with one offer and one likeness accept and refuse the same builds."""
        toolchain, machine = self.toolchain, self.toolchain.machine
        assert toolchain.cuda and toolchain.cudnn
        # Where there are several cuDNNs, all the installs bear on which one is taken.
        others = (machine.cudnns, *(kit.root for kit in machine.toolkits)) if machine.cudnns[1:] else ()
        installs = (toolchain.cuda.root, toolchain.cudnn.root, toolchain.cudnn.version, others)
        return (*installs, machine.compilers, machine.python, machine.msys2_bash)


def builders_on(name: str, machine: Machine) -> Iterator[Builder]:
    """Each whole CUDA with each whole cuDNN, GPU or none. `toolchain_of` says which pairs a release uses."""
    for cuda, cudnn in product(machine.toolkits, machine.cudnns):
        if not (cuda.lacks or cudnn.lacks):
            offer = Offer(Platform.of(machine), series(cuda.version), series(cudnn.version), machine.glibc)
            yield Builder(name, Toolchain(machine, cuda, cudnn), offer)


def toolchain_of(builder: Builder, settings: Settings) -> Toolchain | None:
    """What `configure` chooses there, given the builder's CUDA. None if that is another pair."""
    pair = builder.toolchain
    assert pair.cuda
    chosen = toolchain_for(pair.machine, replace(settings, cuda=settings.cuda or pair.cuda.root))
    return chosen if (chosen.cuda, chosen.cudnn) == (pair.cuda, pair.cudnn) else None


def capabilities_of(targets: Iterable[Target]) -> tuple[Capability, ...]:
    return tuple(sorted({capability for target in targets for capability in target.demand.capabilities}))


def common_cpu_flags(targets: Sequence[Target]) -> frozenset[str]:
    """A CPU of which nothing is known is taken to have no extensions."""
    return frozenset.intersection(*map(frozenset, {target.machine.cpu_flags or () for target in targets}))


def recipe_for(toolchain: Toolchain, targets: Sequence[Target], settings: Settings) -> Recipe:
    """For all the targets' GPUs. The builder's CPU flags count too, since it runs what it compiles."""
    flags = tuple(sorted(common_cpu_flags(targets).intersection(toolchain.machine.cpu_flags or ())))
    toolchain = replace(toolchain, machine=replace(toolchain.machine, cpu_flags=flags, gpus=()))
    return decide(toolchain, replace(settings, compute=capabilities_of(targets), cpu_flags=None))


def command_for(recipe: Recipe) -> list[str]:
    """Makes and tests this wheel, on its builder."""
    return [
        *("tf-refit", "configure", "--tag", recipe.tag),
        *("--cuda", recipe.cuda.root, "--cudnn", recipe.cudnn.root, "--python", recipe.python.path),
        *("--compute", join_capabilities(recipe.capabilities)),
        *("--cpu-flags", ",".join(recipe.cpu_flags) or "none", "build", "test"),
    ]
