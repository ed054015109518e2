"""Questions that `fleet` or `doctor` share with another command, on machines where the answer is delicate."""

from itertools import product

import pytest

from support import machines
from support.labs import plan_for, random_lab
from support.machines import as_machine, as_snapshot, linux
from tfrefit.core.request import Request
from tfrefit.doctor.diagnosis import diagnose
from tfrefit.doctor.fit import Fit, examine
from tfrefit.fleet.fit import first_broken_rule
from tfrefit.plan.decide import decide
from tfrefit.plan.needs import needs_of


def cuda_9_1(name, cudnn):
    return linux(
        name=name,
        cuda="9.1",
        cudnn=cudnn,
        gpus=["6.1"],
        python="3.6.8",
        compilers=["gcc 5.4.0"],
        glibc="2.23",
    )


def two_cudnns():
    snapshot = linux(name="two", cudnn="9.3.0")
    machines.add_cudnn(snapshot, "8.9.7", "/opt/cudnn-8.9")
    machines.add_to_path(snapshot, "LD_LIBRARY_PATH", "/opt/cudnn-8.9/lib64")
    return snapshot


@pytest.mark.parametrize("others", [[], [cuda_9_1("old", "7.0.5")]], ids=["alone", "beside an older cuDNN"])
def test_a_release_that_needs_its_very_cudnn_gets_a_wheel_for_each(others):
    lab = [cuda_9_1("new", "7.1.4"), *others]
    plan = plan_for(lab, tag="v1.7.1")
    assert [[target.name for target in wheel.targets] for wheel in plan.wheels] == [[m["name"]] for m in lab]
    for wheel in plan.wheels:
        for snapshot in lab:
            is_its_own = snapshot["name"] == wheel.targets[0].name
            assert diagnose(needs_of(wheel.recipe), as_snapshot(snapshot)).healthy is is_its_own


def test_the_rules_that_shortlist_wheels_rule_out_none_that_the_doctor_finds_faultless():
    """But for a CUDA older than the builder's, and the GPU rule, which is about what can be compiled."""
    plan, broken = plan_for(random_lab(7, 60)), set()
    for wheel, placement in product(plan.wheels, plan.placements):
        target = placement.target
        rule = first_broken_rule(wheel.builders[0].offer, target.demand)
        if rule not in (None, "GPU"):
            broken.add(rule)
            allowed = Fit.WITH_CAVEATS if rule == "CUDA" else Fit.NONE
            assert examine(needs_of(wheel.recipe), target.snapshot, target.machine).fit <= allowed, rule
    assert broken == {"Python", "CUDA", "cuDNN", "glibc"}


def test_fleet_takes_the_cudnn_that_configure_takes():
    request = Request(tag="v2.14.1")
    configured = decide(as_machine(two_cudnns()), request)
    (wheel,) = plan_for([two_cudnns()]).wheels
    assert wheel.recipe.cudnn == configured.cudnn and configured.cudnn.root == "/opt/cudnn-8.9"
