"""The `fleet` command from end to end: collect, plan, build, report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from tfrefit.batch.model import Built
from tfrefit.core.errors import RefitError
from tfrefit.core.files import write_file
from tfrefit.core.outputs import file_to_write
from tfrefit.core.settings import Settings
from tfrefit.fleet.collect import Ssh, collect
from tfrefit.fleet.hosts import read_hosts
from tfrefit.fleet.lab import Lab, for_pythons, is_snapshot_name, lab_of, read_lab, store_lab
from tfrefit.fleet.model import FleetPlan
from tfrefit.fleet.planning import plan_fleet
from tfrefit.fleet.report import as_batch_file, as_page
from tfrefit.publish.catalogue import catalogue_if_readable
from tfrefit.releases import release_of, version_of_tag


@dataclass(frozen=True)
class Origin:
    """Where the snapshots come from."""

    machines: Path | None
    hosts: Path | None = None
    ssh_config: Path | None = None
    remote_python: str | None = None


def _gather(origin: Origin) -> Lab:
    if origin.hosts:
        snapshots, absent = collect(read_hosts(origin.hosts), Ssh(origin.ssh_config, origin.remote_python))
        if origin.machines:
            return store_lab(origin.machines, snapshots, absent)
        return lab_of({snapshot.name: snapshot for snapshot in snapshots}, absent)
    if not origin.machines:
        raise RefitError("No machines to plan for.", "Give --machines DIR of snapshots, or --hosts FILE.")
    return read_lab(origin.machines)


def _tag(settings: Settings) -> str | None:
    if settings.tag:
        release_of(version_of_tag(settings.tag))  # Refuses a release that does not exist.
    elif settings.source:
        from tfrefit.source.fetch import fetch  # Slow to import, as the pipeline below is.

        return str(fetch(None, settings.source).version)
    return settings.tag


def _check_output(flag: str, path: Path, origin: Origin, settings: Settings) -> None:
    snapshots = filter(is_snapshot_name, origin.machines.glob("*")) if origin.machines else ()
    patches = Path(settings.patch_dir).glob("*") if settings.patch_dir else ()
    named = [origin.hosts, origin.ssh_config, *vars(settings).values()]
    file_to_write(flag, path, [*named, *snapshots, *patches])
    # It need not be there yet: --hosts may be about to store a snapshot under that name.
    if origin.machines and is_snapshot_name(path) and path.parent.resolve() == origin.machines.resolve():
        raise RefitError(
            f"{flag} {path} would be taken for a snapshot.", "End its name otherwise than .json."
        )


def run_fleet(
    origin: Origin,
    settings: Settings,
    *,
    build: bool,
    report: Path | None,
    batch_file: Path | None = None,
    pythons: Sequence[Version] = (),
) -> FleetPlan:
    """The report is written anew after each wheel, so that it shows how far a long run has come."""
    for flag, path in (("--report", report), ("--batch-file", batch_file)):
        if path:
            _check_output(flag, path, origin, settings)
    if report and batch_file and report.resolve() == batch_file.resolve():
        raise RefitError(f"--report and --batch-file both name {report}.", "Give each its own file.")
    settings = replace(settings, tag=_tag(settings))
    lab = for_pythons(_gather(origin), pythons)
    plan = plan_fleet(lab.targets, lab.absent, settings.request, catalogue_if_readable(settings.index))
    if batch_file:
        write_file(batch_file, as_batch_file(plan))
    if report:
        write_file(report, as_page(plan))

    def note(label: str, built: Built) -> None:
        nonlocal plan
        plan = replace(plan, built={**plan.built, label: built})
        if report:
            write_file(report, as_page(plan))

    if build:
        from tfrefit.fleet.building import build_wheels

        build_wheels(plan, settings, note)
    return plan
