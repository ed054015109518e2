"""The `which` task."""

from __future__ import annotations

from invoke.context import Context

from tfrefit.tasks._command import command


@command(
    repeatable=["index"],
    tag="only this TensorFlow release (default: the installed one if it fits, else the lab's or the nearest)",
    uv="print the command for uv, not for pip",
    project="print what a project's files need instead: pip (constraints), uv or poetry (for pyproject.toml)",
)
def which(
    c: Context,
    index: list[str] | None = None,
    snapshot: str | None = None,
    python: str | None = None,
    tag: str | None = None,
    uv: bool = False,
    config: str | None = None,
    json: bool = False,
    project: str | None = None,
) -> None:
    """Print the command that installs the right wheel here.

    That wheel is the lab's or the official one.

    Example: tf-refit which --index https://pypi.example.org/lab --snapshot gpu7.json
    """
    from tfrefit.core.console import note, result, warn
    from tfrefit.core.documents import to_json
    from tfrefit.core.errors import RefitError
    from tfrefit.core.process import pasteable
    from tfrefit.core.settings import load_settings
    from tfrefit.doctor.choice import host_of, wanted_release
    from tfrefit.fleet.matching import best_match, notes_on, pip_arguments
    from tfrefit.machine.snapshot import snapshot_for
    from tfrefit.publish.catalogue import notes_on_pip, read_catalogue
    from tfrefit.releases import version_of_tag

    if project is not None and (project.lower() not in ("pip", "uv", "poetry") or uv or json):
        raise RefitError("--project takes pip, uv or poetry.", "Give one of them, without --uv or --json.")
    settings = load_settings({"snapshot": snapshot, "python": python, "tag": tag, "index": index}, config)
    host, release = host_of(snapshot_for(settings)), version_of_tag(settings.tag) if settings.tag else None
    machine, entries = host.machine, read_catalogue(settings.index, release)
    match = best_match(host, [entry.manifest for entry in entries], release)
    entry = match.entry_in(entries)

    if not machine.gpus:
        warn("No GPU was seen, so only the toolchain counts. --snapshot picks for another machine.")
    notes = notes_on(match, release or wanted_release(host.snapshot))
    notes += notes_on_pip(machine.python.version if machine.python and not uv else None)
    for text in notes:
        note(text)
    arguments = pip_arguments(match, host, entries)
    commands = {"pip": ["pip", *arguments], "uv": ["uv", "pip", *arguments]}
    if project:
        from tfrefit.install.projects import WRITERS
        from tfrefit.install.wheels import wheel_of

        result("\n".join(["", *WRITERS[project.lower()](wheel_of(match, host, entry), entry)]))
    elif json:
        found = {"requirement": match.requirement, "notes": notes, "published": entry}
        result(to_json({"format": 1, "machine": machine.name, **found, **commands}))
    else:
        result(pasteable(commands["uv" if uv else "pip"], windows=machine.os == "windows"))
