"""What a build asks of the machine, and which options a release has. No patch changes these."""

from __future__ import annotations

from tfrefit.core.request import Request
from tfrefit.core.versions import Capability, series
from tfrefit.machine.model import Python, Toolchain
from tfrefit.plan.eras import Profile
from tfrefit.plan.model import Notes, past_limit, refuse
from tfrefit.plan.paths import check_paths

OLDEST_FOR_XLA = Capability(3, 5)


def check_machine(toolchain: Toolchain) -> Notes:
    """The same for every release."""
    machine, cuda = toolchain.machine, toolchain.cuda
    notes = Notes(toolchain.problems, warnings=toolchain.warnings, reasons=toolchain.reasons)
    if cuda:
        paths = (cuda.root, *cuda.include_dirs, *cuda.library_dirs)
        notes += check_paths("CUDA", paths, machine.os, "--cuda")
    for part in filter(None, (toolchain.cudnn, toolchain.nccl, toolchain.tensorrt)):
        places = (part.root, part.include_dir, part.link_dir)
        notes += check_paths(part.name, places, machine.os, f"--{part.name.lower()}")
    return notes


def _check_python(python: Python | None, profile: Profile) -> Notes:
    oldest, newest = profile.pythons[0], profile.pythons[-1]
    span = f"{oldest} to {newest}" if oldest != newest else str(oldest)
    next_step = f"Name a Python {span} with --python, or build another release."
    if python is None:
        return refuse("No Python was found to build for.", next_step)
    found, notes = series(python.version), Notes()
    # Only its own tree can say which Pythons a release newer than the table takes.
    unknown = not (profile.is_listed or profile.from_tree)
    if found not in profile.pythons and not (unknown and found > newest):
        notes = past_limit(
            f"TensorFlow {profile.version} can be built for Python {span}, not {found}.", next_step
        )
    if "hermetic-python" in profile.traits:
        return notes  # The build fetches a Python of its own, and never names this one's headers.
    return notes + check_paths("Python", [python.path], profile.os, "--python")


def _check_options(toolchain: Toolchain, request: Request, profile: Profile) -> Notes:
    tensorflow, notes = f"TensorFlow {profile.version} on {profile.os.title()}", Notes()
    for part in filter(None, (toolchain.nccl, toolchain.tensorrt)):
        if (option := part.name.lower()) not in profile.traits:
            notes += past_limit(
                f"{tensorflow} cannot use an installed {part.name}.", f"Leave --{option} out."
            )
    if request.rehearse and not profile.rehearsal:
        notes += refuse(
            f"There is no rehearsal for {tensorflow}.",
            "Rehearse with --tag v2.14.1 on Linux, or leave --rehearse out: `tf-refit preflight` checks "
            "any release in minutes.",
        )
    return notes


def check_release(
    toolchain: Toolchain, request: Request, capabilities: tuple[Capability, ...], profile: Profile
) -> Notes:
    notes = _check_python(toolchain.machine.python, profile) + _check_options(toolchain, request, profile)
    if request.xla and capabilities and capabilities[0] < OLDEST_FOR_XLA:
        notes += past_limit(
            f"XLA needs compute capability {OLDEST_FOR_XLA}, and {capabilities[0]} is lower.",
            "Leave the xla setting out, and it is turned off for this GPU.",
        )
    return notes
