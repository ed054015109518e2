"""The result of testing one wheel, tied to its bytes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.checks import Check, Status, failures
from tfrefit.core.documents import load_document, save_document
from tfrefit.core.errors import RefitError
from tfrefit.core.files import sha256_of
from tfrefit.core.home import Area
from tfrefit.wheel.manifest import manifest_inside


@dataclass(frozen=True)
class TestRecord:
    __test__ = False  # Not a pytest class.

    wheel: str
    wheel_sha256: str
    checks: tuple[Check, ...]
    format: int = 1

    @property
    def passed(self) -> bool:
        return not failures(self.checks) and any(check.status is Status.PASSED for check in self.checks)

    @property
    def gpu_tested(self) -> bool:
        on_gpu = [check for check in self.checks if check.needs_gpu]
        return bool(on_gpu) and all(check.status is Status.PASSED for check in on_gpu)


def _beside(wheel: Path) -> Path:
    return wheel.with_name(f"{wheel.name}.test.json")


def _at_home(sha256: str) -> Path:
    return Area.STATE.path / "tests" / f"{sha256}.json"


def save_record(wheel: Path, record: TestRecord) -> None:
    """A wheel of ours also gets a copy beside it, to travel from a GPU machine to the one that publishes."""
    save_document(_at_home(record.wheel_sha256), record)
    with suppress(OSError, RefitError):
        if manifest_inside(wheel):
            save_document(_beside(wheel), record)


def load_record(wheel: Path) -> TestRecord | None:
    """The newest record for these very bytes."""
    sha256 = sha256_of(wheel)
    paths = [path for path in (_beside(wheel), _at_home(sha256)) if path.is_file()]
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        record = load_document(path, TestRecord, "test record", "Run `tf-refit test` on the wheel again.")
        if record.wheel_sha256 == sha256:
            return record
    return None
