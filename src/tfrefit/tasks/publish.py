"""The `publish` task."""

from __future__ import annotations

from invoke.context import Context

from tfrefit.tasks._command import command


@command(
    repeatable=["wheel"],
    wheel="a wheel to publish; may be repeated (default: the one just built, or all of `batch` or `fleet`)",
    to="a directory, or an index's upload URL, in which {variant} stands for the wheel's toolchain",
    build_number="put this number in the name, beside an earlier wheel; pip takes the highest",
    without_gpu_test="accept a wheel whose test ran on no GPU",
)
def publish(
    c: Context,
    wheel: list[str] | None = None,
    to: str | None = None,
    without_gpu_test: bool = False,
    json: bool = False,
    build_number: str | None = None,
) -> None:
    """Put tested wheels on your lab's package index.

    Wheels for different CUDAs, GPUs or CPUs get different URLs.
    Credentials come from TWINE_USERNAME and TWINE_PASSWORD, ~/.pypirc or the keyring.

    Example: tf-refit publish --to 'https://devpi.example.org/lab/{variant}'
    """

    from tfrefit.core.console import result, say
    from tfrefit.core.documents import to_json
    from tfrefit.core.errors import RefitError
    from tfrefit.core.home import typed_path
    from tfrefit.core.settings import parse_count
    from tfrefit.pipeline.state import last_wheels
    from tfrefit.publish import publishing

    if not to:
        raise RefitError("Nowhere to publish to.", "Give --to a directory or an index's upload URL.")
    number = None if build_number is None else parse_count(str(build_number).strip())
    wheels = [typed_path(path) for path in wheel] if wheel else last_wheels()
    done = []
    for published in publishing.publish(wheels, to, without_gpu_test=without_gpu_test, build_number=number):
        (say if json else result)(str(published))
        done.append(published)
    if json:
        result(to_json({"format": 1, "published": done}))
