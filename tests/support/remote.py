"""Builds against a remote service, and what Bazel's execution log says of each action."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from support.cli import tf_refit


@dataclass(frozen=True)
class Build:
    home: Path
    wheel: Path
    said: str
    actions: list

    def runners(self, *mnemonics):
        """Where the actions of these kinds, or all, got their results."""
        return {
            action["runner"] for action in self.actions if action["mnemonic"] in mnemonics or not mnemonics
        }


def configure(home, *flags):
    option = "--bazel-option=--execution_log_json_file=actions.json"
    tf_refit("configure", *flags, option, env={"TFREFIT_HOME": home}, code=0)


def build(home, **variables):
    finished = tf_refit("build", "--skip-preflight", env={"TFREFIT_HOME": home, **variables}, code=0)
    [log] = home.glob("work/*/tensorflow/actions.json")
    actions = json.loads("[" + re.sub(r"(?m)^}\s*{", "},{", log.read_text()) + "]")
    return Build(home, Path(finished.stdout.splitlines()[-1]), finished.stdout + finished.stderr, actions)


def configure_and_build(home, *flags, **variables):
    configure(home, *flags)
    return build(home, **variables)
