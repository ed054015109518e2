"""The wheel for one machine, as `which` and `install` ask for it: with the reasons where there is none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.version import Version

from tfrefit.core.errors import EXIT_FINDING, Problem, Refusal
from tfrefit.core.versions import join_capabilities
from tfrefit.doctor.choice import Host, Match, choose_wheel, opinion_on, published_match, wanted_release
from tfrefit.publish.catalogue import install_arguments
from tfrefit.releases import latest_versions, version_of_tag
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.official import official_needs
from tfrefit.wheel.published import Entry

_MOST_REASONS = 3


class NothingFits(Refusal):
    exit_code = EXIT_FINDING


def _reasons(host: Host, manifests: Sequence[Manifest], release: Version) -> Iterator[str]:
    for manifest in manifests:
        yield f"{manifest.wheel}: {' '.join(published_match(manifest, host).opinion.remarks[:_MOST_REASONS])}"
    if official := official_needs(release, host.machine.os):
        yield f"The official {release}: {' '.join(opinion_on(official, host).remarks[:_MOST_REASONS])}"
    else:
        yield f"There is no official {release} for a GPU on {host.machine.os.title()}."


def best_match(
    target: Host, manifests: Sequence[Manifest], release: Version | None = None, wanted: Version | None = None
) -> Match:
    """Returns the machine's wheel, of this `release` if one is given. Raises NothingFits if there is none.

    `wanted` is the release to keep to if that can be done, by default the installed one.
    """
    wanted = release or wanted or wanted_release(target.snapshot)
    if match := choose_wheel(target, manifests, wanted, only=release is not None):
        return match
    named = wanted or max((version_of_tag(one.tag) for one in manifests), default=latest_versions()[0])
    remedy = f"`tf-refit doctor --tensorflow {named}` lists what would work there, such as a build."
    gpus = join_capabilities(target.machine.capabilities) or "none"
    raise NothingFits(
        f"No published or official wheel fits {target.name} (GPUs: {gpus}):",
        [Problem(reason, remedy) for reason in _reasons(target, manifests, named)],
    )


def notes_on(match: Match, wanted: Version | None) -> list[str]:
    """Lists what the user should know of the chosen wheel, a change of release first."""
    if wanted is None or Version(match.needs.version.public) == wanted:
        return list(match.notes)
    moved = f"This is not your release, {wanted}, of which no wheel fits as well. --tag {wanted} keeps to it."
    return [moved, *match.notes]


def pip_arguments(match: Match, host: Host, entries: Sequence[Entry]) -> list[str]:
    """Returns the arguments with which pip or `uv pip` installs the machine's wheel."""
    entry = match.entry_in(entries)
    index_url = entry.index_url if entry else None
    return install_arguments(match.requirement, index_url, match.manifest, match.cudnn_limit(host))
