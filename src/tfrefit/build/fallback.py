"""Keeps a speed-up of ours from stopping a build that Bazel would finish without it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tfrefit.build.bazel import BazelFailed, DownloadFailed
from tfrefit.build.plan import Plan
from tfrefit.build.speedups import given_up, set_given_up, suspects
from tfrefit.build.workspace import configure_workspace
from tfrefit.core.console import say
from tfrefit.core.errors import Unfinished

T = TypeVar("T")


def with_fallback(plan: Plan, run_bazel: Callable[[], T]) -> T:
    """After a failure that speed-ups may have caused, runs once more without them."""
    try:
        return run_bazel()
    except BazelFailed as failed:
        if isinstance(failed, DownloadFailed) or not (names := suspects(plan, failed.log)):
            raise
        first = failed
        say(f"Bazel failed (see {failed.log}). Trying again without these speed-ups: {', '.join(names)}.")
    earlier = given_up(plan)
    set_given_up(plan, [*earlier, *names])
    try:
        configure_workspace(plan)
        return run_bazel()
    except (BazelFailed, Unfinished) as failed:  # They were not to blame.
        set_given_up(plan, earlier)
        configure_workspace(plan)
        if isinstance(failed, (DownloadFailed, Unfinished)):  # It lacks what a speed-up does without.
            raise first from None
        raise
