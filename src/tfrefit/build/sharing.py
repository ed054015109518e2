"""Makes actions' cache keys equal in different homes, so that users can share a cache."""

from __future__ import annotations

import shlex
from itertools import pairwise

from tfrefit.build.flags import flags_for
from tfrefit.build.plan import Plan, places_of
from tfrefit.core.files import write_file
from tfrefit.core.home import Area
from tfrefit.plan.bazelrc import render_bazelrc

# Under tensorflow/, since Bazel shows actions only the top-level folders from which it loaded a package.
_ENVIRONMENTS_LINK = "tensorflow/tfrefit_shared/environments"


def sharing_flags(plan: Plan) -> list[str]:
    """Keeps this user's home out of actions' environments, which are part of their keys.

    These stay while the cache is down, or its return would start the build again.
    A worker sees no link of ours, so remote execution keeps the real paths.
    """
    if plan.recipe.os != "linux" or not plan.remote_cache or plan.remote_executor:
        return []
    link = plan.workspace / _ENVIRONMENTS_LINK
    write_file(link.with_name("BUILD"), "")  # Keeps the tree's globs out.
    link.unlink(missing_ok=True)
    link.symlink_to(Area.ENVIRONMENTS.path)
    words = shlex.split(render_bazelrc(plan.recipe, places_of(plan.recipe)), comments=True)
    flags = []
    for option, assignment in pairwise(words):
        # Actions start in a folder that mirrors the workspace; repository rules do not.
        portable = assignment.replace(str(Area.ENVIRONMENTS.path), f"/proc/self/cwd/{_ENVIRONMENTS_LINK}")
        if option in ("--action_env", "--host_action_env") and portable != assignment:
            for_rules = flags_for(plan.bazel, "repo_env", assignment=assignment)
            flags += [f"{option}={portable}", *for_rules] if for_rules else []
    return list(dict.fromkeys(flags))
