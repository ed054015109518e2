"""Makes actions' cache keys equal for different Pythons and homes, so that they share a cache."""

from __future__ import annotations

import shlex
from itertools import pairwise

from tfrefit.build.environment import build_variables
from tfrefit.build.flags import flags_for
from tfrefit.build.launchers import launchers_for
from tfrefit.build.plan import Plan, places_of
from tfrefit.build.precompiling import write_wrapper
from tfrefit.core.files import write_file
from tfrefit.core.home import Area
from tfrefit.plan.bazelrc import render_bazelrc

# Under tensorflow/, since Bazel shows actions only the top-level folders from which it loaded a package.
_ENVIRONMENTS_LINK = "tensorflow/tfrefit_shared/environments"


def _environments_in_actions(plan: Plan) -> str:
    """With a remote cache, a path that does not name this user's home.

    It stays while the cache is down, or its return would start the build again.
    A worker sees no link of ours, so remote execution keeps the real path.
    """
    is_shared = plan.remote_cache and flags_for(plan.bazel, "remote_cache", url="")
    if plan.recipe.os != "linux" or not is_shared or plan.remote_executor:
        return str(Area.ENVIRONMENTS.path)
    link = plan.workspace / _ENVIRONMENTS_LINK
    write_file(link.with_name("BUILD"), "")  # Keeps the tree's globs out.
    link.unlink(missing_ok=True)
    link.symlink_to(Area.ENVIRONMENTS.path)
    # Actions start in a folder that mirrors the workspace; repository rules do not.
    return f"/proc/self/cwd/{_ENVIRONMENTS_LINK}"


def sharing_flags(plan: Plan) -> list[str]:
    """Overrule the rc's variables for actions, whose keys hold them. Repository rules keep the rc's."""
    launchers, environments = launchers_for(plan), _environments_in_actions(plan)

    def portable(text: object) -> str:
        return str(text).replace(str(Area.ENVIRONMENTS.path), environments)

    flags = []
    if launchers:
        flags += flags_for(plan.bazel, "python_apart", shell=portable(launchers.shell), key=launchers.key)
    if wrapper := write_wrapper(plan):
        flags += ["--cxxopt=-wrapper", f"--cxxopt={portable(wrapper)}"]
    words = shlex.split(render_bazelrc(plan.recipe, places_of(plan.recipe)), comments=True)
    for option, assignment in pairwise(words):
        if option in ("--action_env", "--host_action_env"):
            name, _, value = assignment.partition("=")
            shared = portable(launchers.without_python(name, value) if launchers else value)
            if shared != value:
                flags += [f"{option}={name}={shared}"]
                flags += flags_for(plan.bazel, "repo_env", assignment=assignment)
    return list(dict.fromkeys(flags))


def bazel_variables(plan: Plan) -> dict[str, str]:
    """Bazel's own environment, to go with `sharing_flags`."""
    variables = build_variables(plan)
    if launchers := launchers_for(plan):
        # Before Bazel 4, some tools are compiled with this PATH.
        variables["PATH"] = launchers.without_python("PATH", variables["PATH"])
        # Without --repo_env, only this tells the tree's rules to look at Python and NumPy again.
        variables["BAZEL_SH"] = str(launchers.shell)
    return variables
