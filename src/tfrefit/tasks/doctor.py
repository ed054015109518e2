from __future__ import annotations

from invoke.context import Context

from tfrefit.tasks._command import command


@command(
    repeatable=["index"],
    wheel="examine this wheel or installed package (default: the TensorFlow installed for --python)",
    cuda="directory of a CUDA toolkit that is in no usual place",
    cudnn="directory of a cuDNN that is in no usual place",
    tensorflow="examine this official release, like 2.14.1",
    snapshot="use a saved snapshot, or the zip of `report`, instead of this machine",
    run="also import TensorFlow in a child process, and compare what the loader does",
    timeout="seconds that --run may take (default: 300)",
)
def doctor(
    context: Context,
    wheel: str | None = None,
    tensorflow: str | None = None,
    snapshot: str | None = None,
    python: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    config: str | None = None,
    json: bool = False,
    run: bool = False,
    timeout: str | None = None,
    index: list[str] | None = None,
) -> bool:
    """Say why TensorFlow fails or ignores the GPU, and what to do.

    Nothing is changed, and only --run imports anything. Exits with 1 if there is a problem.

    Example:
        tf-refit doctor
        tf-refit doctor --run
        tf-refit doctor --snapshot lab-pc.json --tensorflow 2.14.1
    """
    from tfrefit.core.console import prose, result, warn
    from tfrefit.core.documents import to_json
    from tfrefit.core.settings import load_settings
    from tfrefit.doctor.command import run_doctor, seconds_to_run
    from tfrefit.doctor.report import render
    from tfrefit.machine.snapshot import snapshot_for
    from tfrefit.publish.catalogue import catalogue_if_readable

    flags = {"snapshot": snapshot, "python": python, "cuda": cuda, "cudnn": cudnn, "index": index}
    settings = load_settings(flags, config)
    if settings.snapshot and (python or cuda or cudnn):
        warn("A saved snapshot is examined as it is: --python, --cuda and --cudnn do not apply.")
    names_another = wheel is not None or tensorflow is not None
    seconds = seconds_to_run(settings, run=run, timeout=timeout, names_another=names_another)
    entries = catalogue_if_readable(settings.index)
    diagnosis = run_doctor(settings, snapshot_for(settings), wheel, tensorflow, seconds, entries).diagnosis
    if json:
        result(to_json(diagnosis))
    else:
        prose(render(diagnosis))
    return diagnosis.healthy
