import os
import subprocess
import sys
from pathlib import Path

TF_REFIT = Path(sys.executable).with_name("tf-refit")
CHECKOUT = Path(__file__).resolve().parents[2]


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
    assert "tfrefit/tasks/" not in finished.stderr, finished.stderr
    assert code is None or finished.returncode == code, finished.stdout + finished.stderr
    return finished
