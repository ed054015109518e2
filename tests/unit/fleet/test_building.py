"""The pipeline is a stand-in here; tests/real/test_fleet_build.py runs the real one."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from support.indexes import built_wheel, record_test
from support.labs import AVX, plan_for
from support.machines import as_snapshot, linux
from support.preflight import made_up_plan
from tfrefit.batch import running
from tfrefit.core.checks import Status
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.settings import Settings
from tfrefit.core.versions import join_capabilities, parse_capabilities
from tfrefit.fleet import building
from tfrefit.pipeline import state
from tfrefit.verify.record import load_record

LAB = [
    linux(name="a", gpus=["6.1"]),
    linux(name="b", gpus=["8.6"], cpu_flags=AVX),
    linux(name="c", gpus=["8.0"], python="3.10.12"),
    linux(name="d", gpus=["7.5"], python="3.9.18", glibc="2.28"),
]
RECIPE = plan_for(LAB[:1]).wheels[0].recipe


@pytest.fixture
def host(monkeypatch, tmp_path):
    host = SimpleNamespace(configured=[], tested=[], failing=set(), pythons={"3.9", "3.10", "3.11"}, facts={})
    host.result = Status.PASSED

    def snapshot_for(settings):
        python = (settings.python or "3.11").rpartition("python")[2]
        if python not in host.pythons:
            raise RefitError("No such Python.", "Install it.")
        return as_snapshot(linux(**{"name": "host", "gpus": [], "python": f"{python}.1"} | host.facts))

    def configure(settings):
        host.configured.append(settings)
        return SimpleNamespace(
            settings=settings, rehearsal=True, recipe=RECIPE, offline=None, toolchain_digest=""
        )

    def build(plan, jobs):
        compute = join_capabilities(plan.settings.compute)
        if compute in host.failing:
            raise StepFailed("The compiler ran out of memory.", "Use fewer jobs.")
        return built_wheel(tmp_path / compute, compute=compute)

    def test(wheel, preferred_python, bundle):
        host.tested.append(wheel.parent.name)
        return load_record(record_test(wheel, cpu=host.result))

    monkeypatch.setattr(building, "snapshot_for", snapshot_for)
    for stand_in in (configure, build, test):
        monkeypatch.setattr(running, stand_in.__name__, stand_in)
    return host


def run(**settings):
    built = {}
    building.build_wheels(plan_for(LAB), Settings(**{"fetch_tools": False} | settings), built.__setitem__)
    return dict(sorted(built.items()))


def test_the_plan_decides_gpus_cpu_flags_and_python_and_other_settings_pass_through(host):
    run(compute=parse_capabilities("5.0"), remote_cache="grpc://cache:1", rehearse=True)
    first, second = host.configured
    assert (join_capabilities(first.compute), set(first.cpu_flags)) == ("6.1,8.6", set(AVX))
    assert (first.python, second.python) == ("/usr/bin/python3.11", "/usr/bin/python3.10")
    assert (first.tag, first.remote_cache, first.rehearse) == ("v2.14.1", "grpc://cache:1", True)


def test_each_wheel_keeps_its_own_plan_and_publish_takes_them_all(host, monkeypatch):
    monkeypatch.setattr(state, "finished_wheel", lambda plan: plan.recipe.capabilities)
    run()
    for settings in host.configured:
        state.save_plan(made_up_plan(Path.cwd(), linux(gpus=list(map(str, settings.compute)))), settings)
    assert list(map(join_capabilities, state.last_wheels())) == ["6.1,8.6", "8.0"]
    commands = sorted(" ".join(each.entry.command) for each in state.stored_plans())
    assert "--compute 8.0" in commands[0] and "--compute 6.1,8.6" in commands[1]


def test_continues_past_a_failure_and_tests_no_wheel_twice(host):
    host.failing = {"6.1,8.6"}
    built = run()
    assert [each.status for each in built.values()] == [Status.FAILED, Status.PASSED, Status.NOT_RUN]
    assert "out of memory" in built["w1"].detail
    assert built["w3"].detail == "This host has glibc 2.35, and d has glibc 2.28."
    host.failing = set()
    assert run()["w1"].status is Status.PASSED
    assert host.tested == ["8.0", "6.1,8.6"]


def test_a_failed_test_is_a_failure_and_is_tried_again(host):
    host.result = Status.FAILED
    assert (run()["w1"].status, run()["w1"].detail) == (Status.FAILED, "Its test failed: import.")
    assert host.tested.count("6.1,8.6") == 2


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"cuda": "12.4"}, "This host has CUDA 12.4, and a has CUDA 12.2."),
        ({"cudnn": None}, "No cuDNN was found."),
        ({"compilers": ["gcc 13.2.0"]}, "rejects gcc 13.2.0"),
        ({"python": "3.10.1"}, "This host has Python 3.10, and a has Python 3.11."),
    ],
)
def test_says_why_this_host_cannot_build_a_wheel(host, facts, reason):
    host.facts = facts
    built = run()["w1"]
    assert built.status is Status.NOT_RUN and reason in built.detail
