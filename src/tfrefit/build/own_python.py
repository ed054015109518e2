"""The user's Python, in the form of the one that TensorFlow's rules would download from 2.14 on."""

from __future__ import annotations

import shlex
from functools import cache
from pathlib import Path

from tfrefit.build.plan import Plan, environment_of, places_of
from tfrefit.core.data import render
from tfrefit.core.files import make_directory, write_file
from tfrefit.core.process import run
from tfrefit.core.versions import short

_TOOLCHAINS = ("py_cc_toolchain", "py_exec_tools_toolchain")
_ASK_FOR_HEADERS = "import sysconfig; print(sysconfig.get_paths()['include'])"


@cache
def _headers(python: str) -> Path | None:
    folder = Path(run([python, "-I", "-c", _ASK_FOR_HEADERS]).stdout.strip())
    return folder if (folder / "Python.h").is_file() else None


def python_repositories(plan: Plan) -> dict[str, Path]:
    """Each name that the rules have given the download -> our folder.

    Empty where the download stays: for a Python without headers, and for remote workers, which lack ours.
    """
    recipe = plan.recipe
    is_wanted = "hermetic-python" in recipe.traits and recipe.os == "linux" and not plan.rehearsal
    if not is_wanted or plan.remote_executor or not _headers(recipe.python.path):
        return {}
    versioned = "python_" + short(recipe.python.version).replace(".", "_")
    names = [f"{prefix}_{recipe.arch}-unknown-linux-gnu" for prefix in ("python", versioned)]
    return {name: plan.work / "python" for name in names if name not in plan.supply.replacements}


def _link(link: Path, target: Path) -> None:
    if not (link.is_symlink() and link.readlink() == target):
        make_directory(link.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(target)


def write_python_repository(plan: Plan) -> None:
    """The build's environment must exist. Through it, no package of the user's reaches the build."""
    recipe, folder = plan.recipe, next(iter(python_repositories(plan).values()), None)
    if folder is None or not (headers := _headers(recipe.python.path)):
        return
    python = places_of(recipe).python
    # Some actions get no variables, and a module's Python may not start without its libraries.
    libraries = shlex.quote(":".join(recipe.library_path))
    export = f"export LD_LIBRARY_PATH={libraries}\n" if recipe.library_path else ""
    write_file(
        folder / "bin" / "python3", f'#!/bin/sh\n{export}exec {shlex.quote(python)} "$@"\n', executable=True
    )
    # Later rules check that this one is the interpreter itself, and not a script.
    _link(folder / "python", Path(python))
    _link(folder / "pyvenv.cfg", environment_of(recipe) / "pyvenv.cfg")
    _link(folder / "include" / f"python{short(recipe.python.version)}", headers)
    # Debian's pyconfig.h includes the real one from there.
    for beside in headers.parent.glob(f"*-linux-gnu/{headers.name}"):
        _link(folder / "include" / beside.relative_to(headers.parent), beside)
    write_file(folder / "WORKSPACE", "")
    values = {"version": recipe.python.version, "python": folder / "bin" / "python3"}
    write_file(folder / "BUILD.bazel", render("python.BUILD.j2", toolchains=_TOOLCHAINS, **values))
    for kind in _TOOLCHAINS:
        build = render("python-toolchain.BUILD.j2", kind=kind, **values)
        write_file(folder / "toolchains" / kind / "BUILD.bazel", build)
