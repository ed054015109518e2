"""The command line. Tasks parse, call and print, and import their stage late to start fast."""

from __future__ import annotations

import atexit
import gc

from invoke.collection import Collection

from tfrefit import __version__
from tfrefit.tasks._help import use_for_invoke
from tfrefit.tasks._program import RefitProgram
from tfrefit.tasks.batch import batch
from tfrefit.tasks.build import build
from tfrefit.tasks.build_info import build_info
from tfrefit.tasks.clean import clean
from tfrefit.tasks.configure import configure
from tfrefit.tasks.deps import deps
from tfrefit.tasks.detect import detect
from tfrefit.tasks.doctor import doctor
from tfrefit.tasks.explain import explain
from tfrefit.tasks.fetch import fetch
from tfrefit.tasks.fleet import fleet
from tfrefit.tasks.inspect import inspect
from tfrefit.tasks.install import install
from tfrefit.tasks.matrix import matrix
from tfrefit.tasks.mirror import mirror
from tfrefit.tasks.preflight import preflight
from tfrefit.tasks.publish import publish
from tfrefit.tasks.report import report
from tfrefit.tasks.shell import shell
from tfrefit.tasks.status import status
from tfrefit.tasks.test import test
from tfrefit.tasks.which import which

__all__ = ["main", "namespace", "use_for_invoke"]

namespace = Collection(
    detect, doctor, matrix, fetch, configure, deps, preflight, build, test, install, batch, status, shell,
    inspect, build_info, explain, report, fleet, publish, which, mirror, clean,
)  # fmt: skip


def main() -> None:
    atexit.register(gc.freeze)  # Or Python searches all objects for cycles as it ends.
    RefitProgram(namespace=namespace, name="tf-refit", binary="tf-refit", version=__version__).run()
