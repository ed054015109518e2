"""Tests a wheel and records the result for `publish`."""

from __future__ import annotations

from pathlib import Path

from tfrefit.core.console import say
from tfrefit.core.errors import RefitError
from tfrefit.pipeline.state import planned_bundle, planned_python
from tfrefit.verify.checks import check_wheel, requiring_gpu
from tfrefit.verify.record import TestRecord, save_record


def test(
    wheel: Path,
    require_gpu: bool = False,
    python: str | None = None,
    *,
    preferred_python: str | None = None,
    bundle: Path | None = None,
) -> TestRecord:
    """Returns the wheel's record. `bundle` is an unpacked one, which may hold the wheel's requirements."""
    if not wheel.is_file():
        raise RefitError(f"There is no wheel at {wheel}.", "Check the path.")
    record = check_wheel(
        wheel.resolve(), python, preferred_python or planned_python(), bundle or planned_bundle()
    )
    standing = save_record(wheel, record)
    if standing != record:
        say("No GPU was tested in this run, so the result of the earlier run on a GPU stands.")
    # The record keeps the facts; requiring a GPU is this run's policy.
    return requiring_gpu(record) if require_gpu else standing
