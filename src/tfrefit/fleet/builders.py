"""The toolchains that can make a wheel, and the recipe that each would follow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tfrefit.core.settings import Settings
from tfrefit.core.versions import join_capabilities
from tfrefit.fleet.fit import Offer, Platform, Target, series
from tfrefit.machine.choose import choose
from tfrefit.machine.model import Machine, Toolchain
from tfrefit.plan.decide import decide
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
        installs = (toolchain.cuda.root, toolchain.cudnn.root, toolchain.cudnn.version)
        return (*installs, machine.compilers, machine.python, machine.msys2_bash)


def builders_on(name: str, machine: Machine, settings: Settings) -> Iterator[Builder]:
    """One for each toolkit that can build, whether or not the machine has a GPU."""
    roots = [toolkit.root for toolkit in machine.toolkits if not toolkit.lacks]
    several = len(roots) > 1 and not settings.cuda
    for choices in [replace(settings, cuda=root) for root in roots] if several else [settings]:
        toolchain = choose(machine, choices)
        if toolchain.cuda and toolchain.cudnn and not toolchain.problems:
            cuda, cudnn = series(toolchain.cuda.version), series(toolchain.cudnn.version)
            yield Builder(name, toolchain, Offer(Platform.of(machine), cuda, cudnn, machine.glibc))


def common_cpu_flags(targets: Sequence[Target]) -> frozenset[str]:
    """A CPU of which nothing is known is taken to have no extensions."""
    return frozenset.intersection(*map(frozenset, {target.machine.cpu_flags or () for target in targets}))


def recipe_for(builder: Builder, targets: Sequence[Target], settings: Settings) -> Recipe:
    """For all the targets' GPUs. The builder's CPU flags count too, since it runs what it compiles."""
    machine = builder.toolchain.machine
    flags = tuple(sorted(common_cpu_flags(targets).intersection(machine.cpu_flags or ())))
    compute = tuple(sorted({capability for target in targets for capability in target.demand.capabilities}))
    toolchain = replace(builder.toolchain, machine=replace(machine, cpu_flags=flags, gpus=()))
    return decide(toolchain, replace(settings, compute=compute, cpu_flags=None))


def command_for(recipe: Recipe) -> list[str]:
    """Makes and tests this wheel, on its builder."""
    return [
        *("tf-refit", "configure", "--tag", recipe.tag),
        *("--cuda", recipe.cuda.root, "--cudnn", recipe.cudnn.root, "--python", recipe.python.path),
        *("--compute", join_capabilities(recipe.capabilities)),
        *("--cpu-flags", ",".join(recipe.cpu_flags) or "none", "build", "test"),
    ]
