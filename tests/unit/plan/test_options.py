"""What the user may overrule, add or leave out."""

import pytest

from support.machines import linux, windows
from support.plans import options_of, plan, rc, refusal, variables_of
from tfrefit.core.errors import Refusal
from tfrefit.core.settings import load_settings
from tfrefit.plan.model import Verdict
from tfrefit.plan.options import lowered_optimisation

SYSTEM_LIBS = "third_party/systemlibs/syslibs_configure.bzl"
ONCE = "build --distinct_host_configuration=false"
PIC = "build --force_pic"
ONE_PYTHON = "build --incompatible_py3_is_default=false"


def today():
    return linux(cuda="12.2", cudnn="8.9.7", compilers=["gcc 12.2.0"], python="3.8.18")


def forced(tag="v1.15.5", **choices):
    return plan(today(), tag, force=True, **choices)


def test_force_turns_each_limit_into_a_warning_and_keeps_the_cures():
    refused = refusal(today(), "v1.15.5")
    assert "--force" in str(refused) and any("Python" in problem.cause for problem in refused.problems)
    recipe = forced()
    assert (recipe.verdict, recipe.forced) == (Verdict.FORCED, True)
    assert all(any(problem.cause in each for each in recipe.warnings) for problem in refused.problems)
    assert "abseil-limits" in [cure.name for cure in recipe.cures]


@pytest.mark.parametrize(
    ("machine", "tag", "choices"),
    [
        (linux(cuda="12.2", cudnn="9.3.0"), "v2.14.1", {}),
        (linux(cuda="12.2", compilers=["gcc 14.1.0"]), "v2.14.1", {}),
        (linux(cuda="12.2"), "v2.14.1", {"compute": "3.5"}),
        (windows(cuda="11.2", cudnn="8.1.0"), "v2.11.0", {}),
    ],
)
def test_every_table_can_be_overruled(machine, tag, choices):
    assert "--force" in str(refusal(machine, tag, **choices))
    assert plan(machine, tag, force=True, **choices).forced


def test_force_does_not_supply_what_is_not_installed():
    assert "--force" not in str(refusal(linux(cudnn=None), "v2.14.1", force=True))


def test_force_changes_nothing_where_no_limit_is_met():
    assert plan(linux(), force=True) == plan(linux())


@pytest.mark.parametrize("tag", ["v1.4.1", "v1.12.3", "v1.15.5", "v2.14.1", "v2.20.0"])
def test_the_users_options_come_last_and_stay_text(tag):
    options = ('--copt=-DNAME="a b" # \\ $HOME', "--verbose_explanations")
    assert options_of(rc(forced(tag, bazel_options=options)))[-2:] == [f"build {each}" for each in options]


@pytest.mark.parametrize(
    ("options", "mark"),
    [
        (["--copt=-O0"], "o0"),
        (["--copt=/Od"], "o0"),
        (["build --cxxopt -O1"], "o1"),
        (["--copt=-O0", "--copt=-O2"], ""),
        (["--copt=-O3"], ""),
        (["--host_copt=-O0"], ""),
        (["--compilation_mode=dbg"], "o0"),
        (["build -c fastbuild"], "o0"),
        (["--config=dbg", "--compilation_mode=opt"], ""),
        (["--config=dbgx"], ""),
    ],
)
def test_lowered_optimisation(options, mark):
    assert lowered_optimisation(options) == mark


def test_lowered_optimisation_names_the_wheel_and_brings_its_cure():
    usual, lowered = forced(), forced(bazel_options=("--copt=-O0",))
    assert lowered.local_version == f"{usual.local_version}.o0"
    assert {cure.name for cure in lowered.cures} - {cure.name for cure in usual.cures} == {"rng-constants"}


@pytest.mark.parametrize(("options", "is_cured"), [((), False), (("--copt=-O0",), True)])
def test_a_warning_about_fortify_does_not_stop_an_unoptimised_build(options, is_cured):
    recipe = plan(linux(), "v2.14.1", bazel_options=options)
    assert any("-Wno-cpp" in option for cure in recipe.cures for option in cure.options) == is_cured


def test_a_cure_whose_anchor_the_tree_lacks_is_not_listed():
    def cures(text):
        return [cure.name for cure in forced(tree={"third_party/gpus/cuda/BUILD.tpl": text}).cures]

    assert "cudnn-system-header" in cures('name = "cudnn_header",')
    assert "cudnn-system-header" not in cures("")


def test_a_build_package_is_added_or_takes_the_place_of_ours():
    ours, theirs = forced().build_packages, ("NumPy==1.22.2", "astor")
    assert forced(build_packages=theirs).build_packages == (*(n for n in ours if "numpy" not in n), *theirs)


def test_without_uses_the_switches_that_the_tree_has():
    recipe = forced(without=("aws", "kafka"), tree={".bazelrc": "build:noaws --define=no_aws_support=true"})
    assert [each for each in options_of(rc(recipe)) if "config=no" in each] == ["build --config=noaws"]
    assert any("--without kafka changes nothing" in warning for warning in recipe.warnings)
    early = rc(forced("v1.8.0", without=("gcp",)))
    assert "with_hdfs_support" in early and "with_gcp_support" not in early
    assert "Did you mean hdfs?" in str(refusal(linux(), "v2.14.1", without=("hfds",)))


def test_system_libs_are_those_that_the_tree_knows():
    tree = {SYSTEM_LIBS: 'TF_SYSTEM_LIBS\nVALID_LIBS = [\n    "icu",\n    "zlib_archive",\n]'}
    recipe = forced(system_libs=("icu", "zlib_archive"), tree=tree)
    assert variables_of(rc(recipe))["TF_SYSTEM_LIBS"] == "icu,zlib_archive"
    with pytest.raises(Refusal, match="Choose among icu, zlib_archive"):
        forced(system_libs=("z",), tree=tree)


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("v1.13.2", [ONCE, PIC]),
        ("v1.15.5", [ONCE, PIC, ONE_PYTHON]),
        ("v2.13.1", [ONCE, PIC]),
        ("v2.14.1", []),
    ],
)
def test_each_file_is_compiled_once_where_bazel_allows_it(tag, expected):
    assert [each for each in options_of(rc(forced(tag))) if each in (ONCE, PIC, ONE_PYTHON)] == expected


def test_repeatable_settings_add_up_from_the_file_to_the_flags(tmp_path, monkeypatch):
    config = tmp_path / "lab" / "tf-refit.toml"
    config.parent.mkdir()
    config.write_text('bazel_options = ["--copt -O1 -c dbg"]\n[replace]\nzlib = "z.tgz"\n')
    monkeypatch.setenv("TFREFIT_BAZEL_OPTIONS", "--copt=-w")
    settings = load_settings({"bazel_options": ["--jobs=1"]}, str(config))
    assert settings.bazel_options == ("--copt=-O1", "--compilation_mode=dbg", "--copt=-w", "--jobs=1")
    assert settings.replace == (f"zlib={config.parent / 'z.tgz'}",)
    assert load_settings({"bazel_options": ["", "--jobs=1"]}, str(config)).bazel_options == ("--jobs=1",)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("-s", ("--subcommands",)),
        ("build -c dbg -j 4 -k", ("--compilation_mode=dbg", "--jobs=4", "--keep_going")),
        ("-k --linkopt -s", ("--keep_going", "--linkopt=-s")),
    ],
)
def test_bazels_short_options_are_spelt_out(typed, expected):
    assert load_settings({"bazel_options": [typed]}).bazel_options == expected


@pytest.mark.parametrize(
    "flags", [{"bazel_options": ["-O0"]}, {"build_packages": ["--pre"]}, {"replace": ["zlib"]}]
)
def test_a_value_of_the_wrong_shape_is_refused(flags):
    with pytest.raises(Refusal, match="is not"):
        load_settings(flags)
