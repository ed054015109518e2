"""What the wheel of a recipe will ask of the machines that run it."""

from __future__ import annotations

from packaging.version import Version

from tfrefit.core.versions import short
from tfrefit.plan.hardware import ptx_capabilities
from tfrefit.plan.model import Recipe
from tfrefit.wheel.model import Needs
from tfrefit.wheel.official import libraries_for


def needs_of(recipe: Recipe) -> Needs:
    cuda = Version(short(recipe.cuda.version))
    cudnn = Version(".".join(map(str, recipe.cudnn.version.release[:2])))
    return Needs(
        name="tensorflow_gpu" if "--gpu" in recipe.packaging.packer else "tensorflow",
        version=Version(f"{recipe.version}+{recipe.local_version}"),
        os=recipe.os,
        arch=recipe.arch,
        pythons=(Version(short(recipe.python.version)),),
        cuda=cuda,
        cudnn=cudnn,
        libraries=libraries_for(recipe.version, recipe.os, cuda, cudnn),
        sass=recipe.capabilities,
        ptx=ptx_capabilities(recipe),
        cpu_flags=recipe.cpu_flags,
        glibc=recipe.glibc,
    )
