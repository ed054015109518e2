"""The options of a .bazelrc.user count as those of --bazel-option do."""

from pathlib import Path

import pytest

from support import machines
from support.cli import tf_refit
from support.downloads import write_tree
from tfrefit.core.errors import RefitError
from tfrefit.core.settings import load_settings
from tfrefit.pipeline.configure import dry_run_recipe
from tfrefit.pipeline.user_rc import rc_lines, user_options


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options_of(text, *given, tree=None):
    Path(".bazelrc.user").write_bytes(text if isinstance(text, bytes) else text.encode())
    read = (tree or {}).get
    return user_options(given, rc_lines(Path.cwd(), read), Path.cwd(), read)


def recipe_with(*options, cpu=None):
    machine = machines.linux(**({"cpu_flags": cpu} if cpu else {}))
    flags = {
        "snapshot": str(machines.save(machine, Path.cwd())),
        "tag": "2.14.1",
        "bazel_options": [*options],
    }
    return dry_run_recipe(load_settings(flags), None)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("# mine\nbuild --copt -O1 \\\n -c dbg\ntest --x", ("--copt=-O1", "--compilation_mode=dbg")),
        ("common --linkopt -s -k\n", ("--linkopt=-s", "--keep_going")),
        ("build --copt='-DG=\"a --b\"'  # why", ('--copt=-DG="a --b"',)),
        ("build:fast --copt=-O0\nbuild:unused --x\nbuild --config=fast", ("--copt=-O0",)),
        ("build:cuda --copt=-g", ("--copt=-g",)),
        ("\ufeffbuild --copt=-g\r\n".encode("utf-16-le"), ("--copt=-g",)),
    ],
)
def test_each_option_becomes_one_word(text, options):
    assert options_of(text).build == options


def test_imports_and_the_sources_own_file_are_read_and_a_trees_configuration_is_kept():
    write_tree(Path(), {"more.rc": "build --copt=-DMORE\nstartup --host_jvm_args=-Xmx4g"})
    tree = {".bazelrc.user": "build --copt=-DSOURCE", ".bazelrc": "build:dbg -c dbg\nbuild:mkl --x"}
    text = "import %workspace%/more.rc\ntry-import absent\nbuild:dbg --copt=-g3\nbuild:mkl --y"
    found = options_of(text, "--config=dbg", tree=tree)
    assert found.build == ("--config=dbg", "--copt=-g3", "--copt=-DSOURCE", "--copt=-DMORE")
    assert (found.startup, found.unread) == (("--host_jvm_args=-Xmx4g",), ("mkl",))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import absent", "absent, which is not there"),
        ("import .bazelrc.user", "circle"),
        ("build:a --config=a\nbuild --config=a", "circle"),
        ("startup --bazelrc=/other", "start-up option --bazelrc"),
        ("build //a:target", "not an option"),
        ("build --copt='open", "quotation"),
    ],
)
def test_a_line_that_cannot_be_followed_is_named(text, said):
    with pytest.raises(RefitError, match=said):
        options_of(text)


def test_the_file_decides_the_cures_and_the_name_as_the_flag_does():
    by_flag = recipe_with("--linkopt=-fuse-ld=lld", "--copt=-O0")
    Path(".bazelrc.user").write_text("build --linkopt=-fuse-ld=lld --copt=-O0")
    assert recipe_with() == by_flag and by_flag.local_version.endswith(".o0")
    assert "lld-stale-symbols" in [cure.name for cure in by_flag.cures]


def test_an_option_with_dashes_inside_quotes_stays_one():
    assert recipe_with('--copt=-DG="a --b" --copt -g').bazel_options == ('--copt=-DG="a --b"', "--copt=-g")


@pytest.mark.parametrize(
    ("option", "needs_more"),
    [
        ("--copt=-mavx512f", True),
        ("--cxxopt=-mavx512fp16", True),
        ("--copt=-march=native", True),
        ("--copt=-march=x86-64-v3", False),
        ("--host_copt=-mavx512f", False),
    ],
)
def test_the_instruction_sets_that_options_bring_are_in_the_name(option, needs_more):
    recipe = recipe_with(option, cpu=["sse4_1", "sse4_2", "avx", "fma", "avx2", "avx512f"])
    assert ("avx512f" in recipe.cpu_needs, ".avx512f" in recipe.local_version) == (needs_more, needs_more)
    assert "avx512f" not in recipe.cpu_flags


def test_the_home_rc_is_said_not_to_be_read(tmp_path):
    write_tree(tmp_path / "user", {".bazelrc": "build --copt=-O0"})
    flags = ["--snapshot", machines.save(machines.linux(), tmp_path), "--tag", "2.14.1", "--dry-run"]
    finished = tf_refit("configure", *flags, env={"HOME": tmp_path / "user"}, code=0)
    assert finished.stderr.count(".bazelrc is not read") == 1 and "-O0" not in finished.stdout
