"""What to tell pip or uv, so that it installs a published wheel."""

from __future__ import annotations

from packaging.version import Version

from tfrefit.core.environments import newest_pip
from tfrefit.core.versions import short
from tfrefit.wheel.caps import caps_beside
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.published import index_options

_FIRST_WITH_USABLE_PIP = Version("3.8")


def notes_on_pip(python: Version | None) -> list[str]:
    if python is None or python >= _FIRST_WITH_USABLE_PIP:
        return []
    return [
        f"The pip that comes with Python {short(python)} may be too old for TensorFlow's dependencies. "
        f'First run: python -m pip install --upgrade "{newest_pip(python)}"'
    ]


def install_arguments(
    requirement: str, index_url: str | None, manifest: Manifest | None = None, cudnn: str | None = None
) -> list[str]:
    """Returns the arguments for pip or uv. `cudnn` is a limit on NVIDIA's package."""
    limits = [*caps_beside(requirement, manifest), *([cudnn] if cudnn else [])]
    return ["install", *index_options(index_url), *limits, requirement]
