"""Invoke's command line, with errors that name a next step."""

from __future__ import annotations

import re

from invoke.exceptions import Exit, ParseError
from invoke.program import Program


class RefitProgram(Program):
    def _refusal(self, cause: str, next_step: str) -> Exit:
        from tfrefit.core.errors import EXIT_REFUSED, RefitError
        from tfrefit.core.secrets import redact

        return Exit(redact(f"error: {RefitError(cause, next_step)}"), EXIT_REFUSED)

    def _advice(self, error: ParseError) -> str:
        from tfrefit.core.errors import nearest

        flags = {context.name: context.flag_names() for context in self.collection.to_contexts()}
        task = next((word for word in reversed(self.argv) if word in flags), None)
        if unknown := re.search(r"No idea what '(.*)' is", str(error)):
            word = unknown[1].partition("=")[0]
            if owners := [str(name) for name, known in flags.items() if word in known and name != task]:
                return f"A flag belongs to the task before it, and {word} is a flag of: {', '.join(owners)}."
            if guess := nearest(word, [*map(str, flags), *(flags[task] if task else ())]):
                return f"Did you mean {guess}?"
        return f"See `tf-refit --help {task}`." if task else "See `tf-refit --list`."

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            raise self._refusal(str(error), self._advice(error)) from error
        if self.args["config"].value:  # Invoke would take it for a file of its own.
            raise self._refusal("--config is in the wrong place.", "Put it straight after `configure`.")
