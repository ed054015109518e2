"""The `which` task."""

from __future__ import annotations

from invoke.context import Context

from tfrefit.tasks._command import command


@command(
    repeatable=["index"],
    index="the directory or URL that `publish --to` was given; may be repeated",
    tag="only this TensorFlow release (default: the newest that fits)",
    uv="print the command for uv, not for pip",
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
) -> None:
    """Print the command that installs the right wheel of a lab's index on this machine.

    Example: tf-refit which --index https://pypi.example.org/lab --snapshot gpu7.json
    """
    from tfrefit.core.console import result, warn
    from tfrefit.core.documents import to_json
    from tfrefit.core.errors import RefitError
    from tfrefit.core.process import pasteable
    from tfrefit.core.settings import load_settings
    from tfrefit.fleet.fit import Target
    from tfrefit.fleet.matching import best_match
    from tfrefit.machine.resolve import resolve
    from tfrefit.machine.snapshot import snapshot_for
    from tfrefit.publish.catalogue import install_arguments, notes_on_pip, read_catalogue
    from tfrefit.releases import version_of_tag

    if not index:
        raise RefitError("No index to look in.", "Give --index the directory or URL that was published to.")
    settings = load_settings({"snapshot": snapshot, "python": python, "tag": tag}, config)
    machine = resolve(facts := snapshot_for(settings))
    entries = read_catalogue(index, version_of_tag(settings.tag) if settings.tag else None)
    match = best_match(Target(machine.name, facts, machine), [entry.manifest for entry in entries])
    entry = next((entry for entry in entries if entry.manifest is match.manifest), None)

    if not machine.gpus:
        warn("No GPU was seen, so only the toolchain counts. --snapshot picks for another machine.")
    notes = [*match.notes, *notes_on_pip(machine.python.version if machine.python and not uv else None)]
    for note in notes:
        warn(note)
    arguments = install_arguments(match.requirement, entry.index_url if entry else None, match.manifest)
    commands = {"pip": ["pip", *arguments], "uv": ["uv", "pip", *arguments]}
    if json:
        found = {"requirement": match.requirement, "notes": notes, "published": entry}
        result(to_json({"format": 1, "machine": machine.name, **found, **commands}))
    else:
        result(pasteable(commands["uv" if uv else "pip"], windows=machine.os == "windows"))
