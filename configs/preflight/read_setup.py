"""read_setup.py SETUP_PY ANSWER: runs a setup.py as far as its call of setup(), and builds nothing.

It runs in the build's Python, which may be as old as 3.5.
"""

import json
import runpy
import sys

script, answer_file = sys.argv[1:]
answer = {}


def flattened(requirements):
    """As setuptools takes them: lines of text, or lists of such at any depth."""
    if isinstance(requirements, str):
        yield from filter(None, map(str.strip, requirements.splitlines()))
    else:
        for each in requirements:
            yield from flattened(each)


def note(**given):
    import setuptools

    answer["reached"] = True
    answer["requires"] = list(flattened(given.get("install_requires", ())))
    checked = ("name", "version", "install_requires", "extras_require")
    distribution = setuptools.Distribution({name: given[name] for name in checked if name in given})
    distribution.get_command_class("bdist_wheel")


try:
    import setuptools

    setuptools.setup = note
    sys.argv = [script, "bdist_wheel"]
    runpy.run_path(script, run_name="__main__")
except BaseException as error:
    answer["error"] = type(error).__name__ + ": " + str(error)
    if isinstance(error, ImportError):
        answer["module"] = error.name or ""
with open(answer_file, "w") as file:
    json.dump(answer, file)
