import os
import re
import subprocess
import sys
from pathlib import Path

TF_REFIT = Path(sys.executable).with_name("tf-refit")
CHECKOUT = Path(__file__).resolve().parents[2]
# Every traceback of the command passes through its script, however the package is laid out.
_OUR_FRAME = re.compile(rf'File "{re.escape(str(TF_REFIT))}", line \d+')


def tf_refit(*arguments, env=None, cwd=None, code=None):
    """Runs the real command. No input may ever end in a traceback of ours."""
    finished = subprocess.run(
        [TF_REFIT, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert not _OUR_FRAME.search(finished.stderr), finished.stderr
    assert code is None or finished.returncode == code, finished.stdout + finished.stderr
    return finished
