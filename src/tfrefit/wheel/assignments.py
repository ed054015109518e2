"""KEY=VALUE as typed after --set, turned into the kind of value that build_info has for that key."""

from __future__ import annotations

from collections.abc import Iterable

from tfrefit.core.errors import RefitError
from tfrefit.core.settings import parse_truth
from tfrefit.core.versions import Capability, split_list

VALUE_LIMIT = 1024


def _unquoted(text: str) -> str:
    """cmd.exe passes single quotes on, and people copy values out of the file with theirs."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _capabilities(text: str) -> list[str]:
    with_ptx: dict[Capability, bool] = {}
    for word in map(_unquoted, split_list(text.lower().strip("[]"))):
        capability = Capability.parse(word)
        with_ptx[capability] = with_ptx.get(capability, False) or "compute" in word or "ptx" in word
    return [f"{'compute' if ptx else 'sm'}_{each.digits}" for each, ptx in sorted(with_ptx.items())]


def _value(key: str, text: str) -> object:
    if not text.strip("[], ;") or len(text) > VALUE_LIMIT or not text.isprintable():
        raise RefitError(
            f"The value for {key!r} is empty, has a control character or is over {VALUE_LIMIT} characters.",
            "Give one line of text after the = sign.",
        )
    if key.startswith("is_"):
        return parse_truth(text)
    if key == "msvcp_dll_names":
        return ",".join(split_list(text))
    return _capabilities(text) if key == "cuda_compute_capabilities" else text


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    values: dict[str, object] = {}
    for assignment in assignments:
        written, sign, text = assignment.partition("=")
        key = written.strip().lower().replace("-", "_")
        if not sign or not key:
            raise RefitError(
                f"--set {assignment!r} is not KEY=VALUE.", "Write it like --set cuda_version=12.2."
            )
        value = _value(key, _unquoted(text.strip()))
        if values.setdefault(key, value) != value:
            raise RefitError(f"--set gives {key!r} two values.", "Keep one of them.")
    return values
