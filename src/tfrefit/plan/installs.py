"""On a machine with several CUDAs or cuDNNs, the pair that a given release can be built with."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tfrefit.core.settings import Settings
from tfrefit.machine.choose import choose, describe
from tfrefit.machine.model import Component, Machine, Toolchain
from tfrefit.plan.verdict import judge


def _naming(cudnn: Component, machine: Machine) -> str:
    """What --cudnn must say to get this one."""
    shares_root = any(other.root == cudnn.root and other.version != cudnn.version for other in machine.cudnns)
    return str(cudnn.version) if shares_root else cudnn.root


def pairs_that_build(machine: Machine) -> Iterator[tuple[Settings, Toolchain]]:
    """Each pair of a CUDA and a cuDNN that can build, with the one that `choose` prefers first."""
    usual = choose(machine, Settings()).cuda
    for cuda in sorted((one for one in machine.toolkits if not one.lacks), key=lambda one: one != usual):
        suited = choose(machine, Settings(cuda=cuda.root)).cudnn
        for cudnn in sorted((one for one in machine.cudnns if not one.lacks), key=lambda one: one != suited):
            settings = Settings(cuda=cuda.root, cudnn=_naming(cudnn, machine))
            yield settings, choose(machine, settings)


def toolchain_for(machine: Machine, settings: Settings) -> Toolchain:
    """The usual choice, unless the tag cannot be built with it and can with another that the user allows."""
    usual = choose(machine, settings)
    if not settings.tag or not (problems := judge(usual, settings).problems):
        return usual
    for pair, _ in pairs_that_build(machine):
        naming = replace(settings, cuda=settings.cuda or pair.cuda, cudnn=settings.cudnn or pair.cudnn)
        other = choose(machine, naming)
        if other.cuda and other.cudnn and not judge(other, settings).problems:
            chosen = f"{describe(other.cuda)} and {describe(other.cudnn)}"
            reason = f"{chosen}, since the usual choice will not do: {problems[0].cause}"
            return replace(other, reasons=(reason, *other.reasons[2:]))
    return usual
