"""What is planned, running, stopped or finished in this home. It writes nothing and waits for nothing."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from tfrefit.build.receipt import finished_wheel
from tfrefit.core.home import home
from tfrefit.core.process import pasteable
from tfrefit.pipeline.state import Stored, stored_plans
from tfrefit.progress.display import how_far
from tfrefit.progress.estimate import Outlook, duration
from tfrefit.progress.journal import Journal, all_journals
from tfrefit.verify.record import load_record


@dataclass(frozen=True)
class Build:
    name: str
    state: str  # planned, running, stopped, failed or finished.
    directory: str | None = None
    command: tuple[str, ...] | None = None  # What to run next, in that directory.
    host: str | None = None
    phase: str | None = None
    progress: Outlook | None = None
    seconds_spent: float = 0
    updated: float | None = None
    cause: str | None = None
    wheel: str | None = None
    test_passed: bool | None = None
    awaits_gpu: bool = False  # Its test has not run on a GPU.


@dataclass(frozen=True)
class Overview:
    home: str
    builds: tuple[Build, ...]
    format: int = 1


def _as_recorded(journal: Journal) -> Build:
    # A pre-flight that has ended well leaves a plan, and so does a build whose wheel is gone.
    states = {"running": "running" if journal.is_running else "stopped", "finished": "planned"}
    is_over = journal.outcome == "finished"
    return Build(
        journal.title,
        states.get(journal.outcome, journal.outcome),
        host=journal.host,
        phase=None if is_over else journal.phase,
        progress=journal.outlook,
        seconds_spent=round(sum(journal.phases.values()), 1),
        updated=journal.updated,
        cause=journal.cause,
    )


def _command(stored: Stored, *tasks: str) -> tuple[str, ...]:
    if not (entry := stored.entry):
        return ("tf-refit", *tasks)
    if entry.command:
        return entry.command
    rehearse = ["--rehearse"] if stored.rehearsal else []
    return ("tf-refit", "batch", "--config", entry.config, "--only", str(entry.number), *rehearse)


def _of_plan(stored: Stored, journal: Journal | None) -> Build:
    build = _as_recorded(journal) if journal else Build(stored.title, "planned")
    build = replace(build, directory=stored.configured.directory if stored.configured else None)
    if build.state == "running":
        return build
    if not (wheel := finished_wheel(stored.plan)):
        return replace(build, command=_command(stored, "build", "test"))
    record = load_record(wheel)
    return replace(
        build,
        state="finished",
        command=None if record and record.passed else _command(stored, "test"),
        phase=None,
        progress=None,
        cause=None,
        wheel=str(wheel),
        test_passed=record.passed if record else None,
        awaits_gpu=bool(record and record.awaits_gpu),
    )


def overview() -> Overview:
    journals, plans = all_journals(), stored_plans()
    builds = [_of_plan(stored, journals.get(stored.digest)) for stored in plans]
    # A directory may be configured anew while its last build is still running.
    planned = {stored.digest for stored in plans}
    builds += [_as_recorded(each) for key, each in journals.items() if key not in planned and each.is_running]
    return Overview(str(home()), tuple(sorted(builds, key=lambda build: build.state != "running")))


def _lines(build: Build) -> list[str]:
    lines = []
    if build.phase and build.updated:
        ago = duration(time.time() - build.updated)
        when = "" if build.state == "running" else f", {ago} ago"
        lines.append(f"{build.phase}, on {build.host}{when}")
    if build.cause:
        lines.append(build.cause)
    if build.progress and build.progress.done < build.progress.total:
        lines.append(f"{how_far(build.progress)}; {build.progress.left} left")
    if build.seconds_spent:
        lines.append(f"time spent: {duration(build.seconds_spent)}")
    if build.wheel:
        verdict = {True: "its test passed", False: "its test failed", None: "not tested"}[build.test_passed]
        caveat = ", but has not run on a GPU" if build.test_passed and build.awaits_gpu else ""
        lines += [build.wheel, verdict + caveat]
    if build.directory:
        lines.append(f"in {build.directory}")
    if build.command:
        lines.append(f"next{', there' if build.directory else ''}: {pasteable(build.command)}")
    return [f"{build.state}: {build.name}", *(f"  {line}" for line in lines)]


def overview_text(found: Overview) -> str:
    nothing = f"Nothing is planned in {found.home}. `tf-refit configure` makes a plan."
    entries = dict.fromkeys(
        "\n".join(_lines(build)) for build in found.builds
    )  # Two plans may share a wheel.
    return "\n\n".join(entries) or nothing
