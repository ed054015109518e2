from invoke.context import Context

from tfrefit.tasks._command import command


@command(
    free="areas to empty, by the names that `clean` shows, like work,bazel",
    all="empty every area but wheels and state",
)
def clean(_: Context, free: str | None = None, all: bool = False, json: bool = False) -> bool:
    """Show what takes the disk, and free it.

    Example: tf-refit clean --free work,bazel
    """
    from tfrefit.core.console import result, say
    from tfrefit.core.documents import to_json
    from tfrefit.upkeep import disk

    areas = disk.chosen_areas(free, rebuildable=all)
    report = disk.free(areas) if areas else disk.measure()
    if json:
        result(to_json(report))
    else:
        disk.print_report(report)
    if not areas and not json:
        say("Nothing was removed. Use --free AREA,AREA or --all.")
    return not any(usage.left_alone for usage in report.areas if usage.area in areas)
