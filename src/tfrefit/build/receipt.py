"""Finds a plan's finished wheel by the manifest beside it, and keeps other builds from taking its place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfrefit.build.plan import Plan
from tfrefit.core.documents import load_document
from tfrefit.core.errors import RefitError
from tfrefit.core.stamps import remembered_sha256
from tfrefit.core.versions import short
from tfrefit.wheel.manifest import Manifest, manifest_beside


def _wheels_in(folder: Path) -> Iterator[tuple[Path, Manifest]]:
    for wheel in sorted(folder.glob("*.whl")):
        with suppress(RefitError):
            yield wheel, load_document(manifest_beside(wheel), Manifest, "manifest", "")


def _is_whole(wheel: Path, manifest: Manifest) -> bool:
    try:
        return remembered_sha256(wheel) == manifest.wheel_sha256
    except OSError:
        return False


def second_place(plan: Plan) -> Path:
    """For a wheel whose name was taken in --out while it was being built."""
    return plan.wheel_folder / plan.digest[:8]


def finished_wheel(plan: Plan) -> Path | None:
    found = (*_wheels_in(plan.wheel_folder), *_wheels_in(second_place(plan)))
    return next(
        (w for w, manifest in found if manifest.plan_digest == plan.digest and _is_whole(w, manifest)), None
    )


def is_damaged_wheel_of(plan: Plan, wheel: Path) -> bool:
    beside = dict(_wheels_in(wheel.parent)).get(wheel)
    return beside is not None and beside.plan_digest == plan.digest and not _is_whole(wheel, beside)


def require_free_name(plan: Plan) -> None:
    """Stops before the hours begin if --out holds another build's wheel of this name."""
    recipe = plan.recipe
    ours = (recipe.tag, recipe.local_version, short(recipe.python.version), plan.rehearsal)
    for wheel, other in _wheels_in(plan.wheel_folder) if plan.out else ():
        is_namesake = (other.tag, other.variant, short(other.python), other.rehearsal) == ours
        if is_namesake and other.plan_digest != plan.digest and other.wheel_sha256 != plan.repeats:
            raise RefitError(
                f"{wheel} is from another build, and this one's wheel would have the same name.",
                "Move that wheel away, or configure with another --out.",
            )
