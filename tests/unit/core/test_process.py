import shlex
import signal
import subprocess
import sys
import time

import pytest

from support.processes import has_ended, state_of
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.process import pasteable, run, run_or_fail, stream

AWKWARD = ["a b", "$HOME", "; exit 3", "'\"", "é", ""]
# A shell's background jobs ignore SIGINT, so this grandchild ends only if it is killed.
FAMILY = "sleep 60 >/dev/null 2>&1 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"
CALLS = {"run": "run(command)", "stream": "stream(command, Path('log'), print)"}


def eventually(condition):
    deadline = time.monotonic() + 15
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds


def start(directory, call, script, before=""):
    code = f"""
import signal
from tfrefit.core.process import *
signal.signal(signal.SIGINT, signal.default_int_handler)
command = ["sh", "-c", {script!r}]
{before}
{CALLS[call]}
"""
    parent = subprocess.Popen([sys.executable, "-c", code], cwd=directory, stderr=subprocess.PIPE, text=True)
    assert eventually((directory / "pids").exists)
    # Python sees a signal that comes just before a read only after it, and these children print nothing.
    assert eventually(lambda: state_of(parent.pid) in ("S", "Z"))
    return parent, (directory / "pids").read_text().split()


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_stops_children_and_grandchildren(tmp_path, call):
    parent, pids = start(tmp_path, call, FAMILY)
    assert not any(map(has_ended, pids))
    parent.send_signal(signal.SIGINT)
    assert parent.communicate()[1].splitlines()[-1] == "KeyboardInterrupt"
    assert eventually(lambda: all(map(has_ended, pids)))


def test_ctrl_c_lets_the_child_tidy_up_and_is_not_swallowed(tmp_path):
    parent, _ = start(tmp_path, "stream", f"trap 'echo bye; touch tidied; exit 0' INT; {FAMILY}")
    parent.send_signal(signal.SIGINT)
    assert parent.communicate()[1].splitlines()[-1] == "KeyboardInterrupt"
    assert (tmp_path / "tidied").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("call", CALLS)
def test_an_interrupt_that_lands_while_a_program_starts_stops_it_too(tmp_path, call, number):
    interrupt_before_popen_returns = f"""
import time
signal.signal(signal.SIGTERM, signal.default_int_handler)
class Popen(subprocess.Popen):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        while not Path("pids").exists():
            time.sleep(0.01)
        signal.raise_signal({int(number)})
subprocess.Popen = Popen
"""
    parent, pids = start(tmp_path, call, FAMILY, interrupt_before_popen_returns)
    assert parent.communicate()[1].splitlines()[-1] == "KeyboardInterrupt"
    assert eventually(lambda: all(map(has_ended, pids)))


def test_a_long_program_ends_when_we_are_killed(tmp_path):
    parent, (pid,) = start(tmp_path, "stream", "echo $$ > pids.tmp; mv pids.tmp pids; exec sleep 60")
    parent.kill()
    parent.communicate()
    assert eventually(lambda: has_ended(pid))


def test_a_timeout_stops_the_whole_family(tmp_path):
    with pytest.raises(StepFailed, match="did not finish within 1 s"):
        run(["sh", "-c", FAMILY], cwd=tmp_path, timeout=1)
    assert eventually(lambda: all(map(has_ended, (tmp_path / "pids").read_text().split())))


def test_arguments_stay_text():
    assert run(["printf", "%s\\n", *AWKWARD]).stdout.splitlines() == AWKWARD
    assert shlex.split(pasteable(AWKWARD, windows=False)) == AWKWARD
    assert pasteable(["C:\\a b\\x.exe", "y"], windows=True) == '"C:\\a b\\x.exe" y'


def test_input_output_environment_and_code(monkeypatch):
    monkeypatch.setenv("OUTER", "leaked")
    script = "read word; echo $word$OUTER$INNER; printf '\\377' >&2; exit 3"
    finished = run(["/bin/sh", "-c", script], stdin=b"in\n", env={"INNER": "side"})
    assert (finished.code, finished.stdout, finished.stderr) == (3, "inside\n", "\ufffd")


def test_a_missing_program(tmp_path):
    with pytest.raises(RefitError, match=r"Cannot run .*absent"):
        run([tmp_path / "absent"])


def test_a_failure_shows_the_end_of_the_output():
    with pytest.raises(StepFailed, match="Could not count") as caught:
        run_or_fail(["sh", "-c", "seq 100; exit 1"], "count", "Try less.")
    assert caught.value.cause.split("said:")[1].split() == [str(number) for number in range(86, 101)]


def test_a_stream_is_appended_to_its_log_without_secrets(tmp_path):
    log, lines = tmp_path / "logs" / "log", []
    command = ["sh", "-c", "cat; echo https://me:hunter22@host/; printf 'two\\r\\n' >&2; exit 4"]
    assert [stream(command, log, lines.append) for _ in range(2)] == [4, 4]
    assert lines == ["https://***@host/", "two"] * 2
    assert len(log.read_text().splitlines()) == 6
    assert "hunter22" not in log.read_text()
