from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import step_of
from support.preflight import put
from tfrefit.progress.estimate import clock, expected
from tfrefit.progress.tracker import Commands, Made, Tracker

KERNELS = [step_of(f"tensorflow/core/kernels/k{n}.cu.cc") for n in range(40)]
SMALL = [step_of(f"external/zlib/z{n}.c", "@zlib//:zlib") for n in range(400)]


def begins(step):
    return f"SUBCOMMAND: # {step.label} [action 'Compiling {step.source}', configuration: abc]"


def run(tracker, root, steps, seconds, now=0):
    for step in steps:
        tracker.note(begins(step), now)
        put(root, step.output, "object")
        tracker.look(now := now + seconds)
    return now


def test_many_small_files_are_little_of_the_work(tmp_path):
    tracker = Tracker([*SMALL, *KERNELS], {}, tmp_path, 1)
    outlook = tracker.outlook(run(tracker, tmp_path, SMALL, SMALL[0].kind.seconds))
    assert (outlook.done, outlook.total) == (400, 440) and outlook.fraction < 0.2


@pytest.mark.parametrize("seconds", [10, 300])
def test_it_learns_this_machines_speed_and_keeps_it_for_a_resume(tmp_path, seconds):
    tracker = Tracker(KERNELS, {}, tmp_path, 1)
    outlook = tracker.outlook(run(tracker, tmp_path, KERNELS[:15], seconds))
    assert outlook.seconds_left == pytest.approx(25 * seconds, rel=0.15)
    assert Tracker(KERNELS, tracker.made, tmp_path, 1).outlook(0) == outlook
    assert Tracker(KERNELS, tracker.made, tmp_path, 5).outlook(0).seconds_left == pytest.approx(
        5 * seconds, rel=0.15
    )


def test_cache_hits_teach_nothing_about_speed_and_promise_more_hits(tmp_path):
    steps = [step_of(f"tensorflow/core/f{n}.cc") for n in range(300)]
    tracker = Tracker(steps, {}, tmp_path, 1)
    outlook = tracker.outlook(run(tracker, tmp_path, steps[:250], 0.01))
    assert tracker.timings() == {} and outlook.seconds_left < 60


def test_an_output_of_other_options_or_an_empty_one_is_not_done(tmp_path):
    for step, content in zip(KERNELS, ("object", "object", ""), strict=False):
        put(tmp_path, step.output, content)
    tracker = Tracker(KERNELS, {KERNELS[1].output: Made("other options", 5)}, tmp_path, 1)
    assert [step for step in KERNELS if tracker.is_done(step)] == KERNELS[:1]


@pytest.mark.parametrize(
    "words",
    [
        f"Compiling {SMALL[1].source} failed",
        "Compiling z1.c failed: gcc failed: error executing CppCompile command (from target @@zlib//:zlib) ",
        f"Couldn't build file {SMALL[1].output.split('/bin/')[1]}: error while parsing .d file",
        f"Couldn't build file {SMALL[1].output.split('/bin/')[1]}: C++ compilation of rule '@zlib//:zlib'",
    ],
)
def test_a_failure_names_its_own_file_and_not_its_neighbour(tmp_path, words):
    tracker = Tracker(SMALL, {}, tmp_path, 2)
    for step in SMALL[:2]:
        tracker.note(begins(step), 0)
    assert tracker.note(f"ERROR: BUILD:3:1: {words}", 1) == [SMALL[1]]
    assert list(tracker.running) == [SMALL[0]]


def test_commands_are_told_from_what_the_log_must_keep():
    commands = [
        "SUBCOMMAND: # //a:b [action 'Executing genrule //a:b']",
        "(cd /x && \\",
        "  /bin/bash -c 'echo (it'\\''s)",
        "ERROR: only text)",
        "done')",
        "# Configuration: abc",
    ]
    kept = ["a.cc:1:1: error: no", "ERROR: a failed"]
    reader = Commands()
    assert [line for line in [*commands, *kept] if not reader.holds(line)] == kept


@given(st.dictionaries(st.sampled_from([step.output for step in KERNELS]), st.floats(0, 1e4)))
def test_a_guess_lies_between_what_was_seen_and_what_is_usual(measured):
    known = [KERNELS[0].kind.seconds, *measured.values()]
    costs = expected(KERNELS, measured, lambda step: step.kind.seconds).values()
    assert all(min(known) - 1e-6 <= cost <= max(known) + 1e-6 for cost in costs)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "1 min"), (3590, "1 h"), (4000, "1 h 10 min"), (7150, "2 h")]
)
def test_an_estimate_is_rounded(seconds, text):
    assert clock(seconds) == text


@pytest.mark.parametrize("says_so", [True, False])
def test_a_tools_compile_is_not_taken_for_its_namesakes(tmp_path, says_so):
    own = SMALL[0]
    tools = replace(own, output=own.output.replace("k8-opt", "k8-opt-exec-50AE0418"))
    tracker = Tracker([own, tools], {}, tmp_path, 1)
    tracker.note(begins(own).replace(".c'", ".c [for tool]'") if says_so else begins(own), 0)
    if not says_so:
        tracker.note(f"  gcc -c {own.source} -o {tools.output})", 0)
    put(tmp_path, tools.output, "object")
    tracker.look(1)
    assert (tracker.running, tracker.is_done(tools), tracker.is_done(own)) == ({}, True, False)


def test_a_step_whose_command_names_no_output_is_told_by_what_appears(tmp_path):
    python = replace(SMALL[0], source=None, output="bazel-out/k8-opt/bin/a_pb2.py")
    cpp = replace(python, output="bazel-out/k8-opt/bin/a.pb.h")
    tracker = Tracker([python, cpp], {}, tmp_path, 1)
    tracker.note(f"SUBCOMMAND: # {cpp.label} [action 'Generating C++ proto_library', configuration: a]", 0)
    tracker.note("  protoc --cpp_out=bazel-out/k8-opt/bin a.proto)", 0)
    put(tmp_path, cpp.output, "header")
    tracker.look(3)
    assert (tracker.running, tracker.timings(), tracker.is_done(python)) == ({}, {cpp: 3}, False)
