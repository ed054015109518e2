"""The hash that each remote source had on first use, which it must have ever after."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.documents import fingerprint, load_document, save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.home import Area


@dataclass(frozen=True)
class Record:
    origin: str
    sha256: str
    format: int = 1


def records_directory() -> Path:
    return Area.STATE.path / "source-hashes"


def record_path(key: str) -> Path:
    return records_directory() / f"{fingerprint(key)}.json"


def load_record(key: str) -> Record | None:
    """A damaged record is an error: to take it for absent would trust whatever comes next."""
    path = record_path(key)
    if not path.exists():
        return None
    remedy = f"Delete {path}; the next download is then trusted as a first one."
    record = load_document(path, Record, "recorded source hash", remedy)
    if not re.fullmatch(r"[0-9a-f]{64}", record.sha256):
        raise RefitError(f"The recorded source hash {path} is damaged: it holds no sha256.", remedy)
    return record


def save_record(key: str, record: Record) -> None:
    save_document(record_path(key), record)


def changed_since_first_use(key: str, cause: str) -> RefitError:
    return RefitError(
        f"{cause} That hash was recorded when this source was first fetched.",
        f"Find out why it changed. If you trust the new content, delete {record_path(key)}.",
    )
