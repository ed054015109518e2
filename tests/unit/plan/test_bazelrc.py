"""No value can add a line or a word to the rc."""

import subprocess
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.machines import linux, windows
from support.plans import PLACES, lines_of, plan, variables_of
from tfrefit.core.errors import RefitError
from tfrefit.machine.model import Component
from tfrefit.plan.bazelrc import quote, render_bazelrc, tree_files
from tfrefit.plan.model import Places

AWKWARD = st.sampled_from([*" \"'\\#$%;é{}", "{{ 7*7 }}", "%workspace%", " --config=evil", "a"])
WORDS = st.lists(AWKWARD, min_size=1, max_size=8).map("".join)
BREAKS = ["\n", "\r", "\\\n", "\x00", "\t", "\x0b", "\x85", "\u2028", "\udcff"]


@cache
def recipes():
    early = linux(cuda="10.0", cudnn="7.4.2", compilers=["gcc 7.5.0"], python="3.6.8", gpus=["6.1"])
    return [
        plan(early, "1.4.1"),
        plan(early, "1.13.1"),
        plan(linux(), "2.14.1"),
        plan(linux(), "2.20.0"),
        plan(windows()),
    ]


def filled_with(recipe, text):
    """The rc, with the text in every value that comes from outside."""
    path = f"/x{text}"
    part = Component("NCCL", path, recipe.cudnn.version, "", "", f"{path}/h", link_dir=f"{path}/l")
    recipe = replace(
        recipe,
        cuda=replace(recipe.cuda, root=path, include_dirs=(f"{path}/h",), library_dirs=()),
        cudnn=replace(part, name="cuDNN"),
        nccl=part,
        tensorrt=replace(part, name="TensorRT"),
        compiler=replace(recipe.compiler, path=f"{path}/gcc"),
        library_path=(path,),
        bazel_env=dict.fromkeys(recipe.bazel_env, path),
        output_root=path,
    )
    return render_bazelrc(recipe, Places(f"{path}/python", path, path, path))


@given(WORDS | st.text(st.characters(min_codepoint=0xA0, exclude_categories=["Cs", "Zl", "Zp"]), min_size=1))
def test_a_quoted_word_reads_back_as_itself(word):
    assert lines_of(f"build {quote(word)}\nnext line\n") == [["build", word], ["next", "line"]]


def shape_of(text):
    return [(words[0], len(words)) for words in lines_of(text)]


@given(WORDS, st.integers(0, 4))
def test_no_value_changes_the_shape_of_the_rc(text, which):
    recipe = recipes()[which]
    awkward = filled_with(recipe, text)
    assert shape_of(awkward) == shape_of(filled_with(recipe, "a"))
    if recipe.os == "linux":
        assert variables_of(awkward)["PYTHON_LIB_PATH"] == f"/x{text}"


@pytest.mark.parametrize("character", BREAKS, ids=ascii)
def test_what_no_quoting_can_carry_is_refused(character):
    with pytest.raises(RefitError, match="cannot carry"):
        quote(f"a{character}build --evil")
    with pytest.raises(RefitError, match="cannot carry"):
        filled_with(recipes()[2], character)


def test_the_shell_reads_the_python_path_as_text():
    path = '/a b/$(false)/it\'s/"python"'
    (script,) = tree_files(recipes()[2], replace(PLACES, python=path)).values()
    assert subprocess.check_output(["sh", "-c", script + 'printf %s "$PYTHON_BIN_PATH"'], text=True) == path
