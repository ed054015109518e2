"""The command line. Tasks parse, call and print, and import their stage late to start fast."""

from __future__ import annotations

import importlib
import pkgutil

from invoke.collection import Collection
from invoke.program import Program
from invoke.tasks import Task

from tfrefit import __version__

namespace = Collection()
for _module in pkgutil.iter_modules(__path__):
    for _value in vars(importlib.import_module(f"{__name__}.{_module.name}")).values():
        if isinstance(_value, Task):
            namespace.add_task(_value)


def main() -> None:
    Program(namespace=namespace, name="tf-refit", binary="tf-refit", version=__version__).run()
