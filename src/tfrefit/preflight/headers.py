"""The third-party and generated headers that a release's sources include. Its official wheel has them."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from tfrefit.build.plan import Plan
from tfrefit.core.console import say
from tfrefit.core.documents import fingerprint
from tfrefit.core.environments import pip_download
from tfrefit.core.errors import RefitError
from tfrefit.core.files import discard
from tfrefit.core.home import Area
from tfrefit.core.stamps import file_stamp
from tfrefit.core.versions import version_or_none
from tfrefit.core.zips import lands_outside
from tfrefit.preflight.table import Sources, sources_for
from tfrefit.source.sealed import sealed
from tfrefit.wheel.archive import open_wheel

_INCLUDE = "tensorflow/include/"
_METADATA = re.compile(r"tensorflow\w*-([^/-]+)\.dist-info/METADATA")


def _remedy(plan: Plan) -> str:
    return f"Configure with --headers naming the official Linux wheel of TensorFlow {plan.recipe.version}."


def _download_directory(plan: Plan) -> Path:
    return Area.DOWNLOADS.path / f"official-wheel-{plan.recipe.version}"


def _download(plan: Plan, sources: Sources, directory: Path) -> None:
    requirement = f"tensorflow=={plan.recipe.version}"
    say(f"Fetching the official {requirement} wheel (about 500 MB) for its headers")
    options = ["--no-deps", "--only-binary=:all:", "--no-cache-dir", "--retries=2"]
    options += [f"--platform={sources.wheel_platform}", f"--python-version={sources.wheel_python}"]
    try:
        pip_download(plan.recipe.python.path, plan.recipe.python.version, directory, [*options, requirement])
    except RefitError as error:
        said = error.cause.splitlines()[-1].strip()
        raise RefitError(f"pip could not download {requirement}: {said}", _remedy(plan)) from error


def official_wheel(plan: Plan) -> Path | None:
    """None where pre-flight has no use for one."""
    if (sources := sources_for(plan.recipe.version)) is None:
        return None
    if plan.headers:
        return Path(plan.headers)
    if plan.offline:
        raise RefitError("The offline bundle holds no official wheel to take headers from.", _remedy(plan))
    return next(sealed(_download_directory(plan), partial(_download, plan, sources)).glob("*.whl"))


def _is_wanted(name: str, sources: Sources) -> bool:
    if name.startswith("external/"):
        return name.startswith(tuple(f"external/{folder}/" for folder in sources.external_includes))
    return not name.startswith(sources.unwanted_headers)


def _unpack(plan: Plan, sources: Sources, directory: Path) -> None:
    wheel = official_wheel(plan)
    assert wheel
    try:
        with open_wheel(wheel) as archive:
            named = _METADATA.fullmatch(archive.metadata_file("METADATA") or "")
            for member in archive.sizes:
                name = member.removeprefix(_INCLUDE)
                if name != member and _is_wanted(name, sources) and not lands_outside(name):
                    header = directory / name
                    header.parent.mkdir(parents=True, exist_ok=True)
                    header.write_bytes(archive.read(member))
    except RefitError as error:
        if not plan.headers:
            discard(_download_directory(plan))  # So that a damaged download is fetched again.
        raise RefitError(error.cause, _remedy(plan)) from error
    version = version_or_none(named[1]) if named else None
    if version is None or version.base_version != plan.recipe.version.base_version:
        raise RefitError(f"{wheel} is not a wheel of TensorFlow {plan.recipe.version}.", _remedy(plan))
    if absent := [name for name in sources.external_includes if not (directory / "external" / name).is_dir()]:
        raise RefitError(f"{wheel} lacks the headers of a GPU build ({absent[0]}).", _remedy(plan))


def headers_for(plan: Plan, sources: Sources) -> Path:
    """Raises RefitError where they cannot be had."""
    named = None
    if plan.headers:
        if not Path(plan.headers).is_file():
            raise RefitError(f"{plan.headers} is not a file.", _remedy(plan))
        named = file_stamp(Path(plan.headers))
    key = fingerprint(named, sources.unwanted_headers, sources.external_includes)
    directory = Area.DOWNLOADS.path / f"headers-{plan.recipe.version}-{key[:8]}"
    return sealed(directory, partial(_unpack, plan, sources))
