import re
import shlex
import subprocess

import pytest
from invoke.parser import Parser

from support.cli import CHECKOUT, TF_REFIT, tf_refit
from tfrefit.core.settings import Settings
from tfrefit.tasks import namespace

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
REFERENCE = (CHECKOUT / "docs" / "reference.md").read_text()


def tasks_in(command):
    """Raises where a task or a flag does not exist."""
    words = shlex.split(command, comments=True)[1:]
    return [context.name for context in Parser(namespace.to_contexts()).parse_argv(words)]


@pytest.mark.parametrize("name", namespace.task_names)
def test_every_task_has_an_example_that_parses_and_its_flags_in_the_reference(name):
    example = re.search(r"Examples?:\s+(tf-refit .*)", namespace[name].__doc__)
    assert name in tasks_in(example[1])
    flags = [argument.name.replace("_", "-") for argument in namespace[name].get_arguments()]
    assert [flag for flag in flags if not re.search(rf"--{flag}\b", REFERENCE)] == []


def test_every_setting_is_in_the_reference():
    assert [name for name in vars(Settings()) if f"`{name}`" not in REFERENCE] == []


def test_every_command_in_the_manual_parses():
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    commands = re.findall(
        r"^(?:\$ )?((?:tf-refit|invoke) [a-z][^|>\n]*)", "".join(text.split("```")[1::2]), re.M
    )
    assert len(commands) > 20
    for command in commands:
        assert tasks_in(command), command


def test_every_link_in_the_manual_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], page


@pytest.mark.parametrize(("typed", "offered"), [("conf", "configure"), ("configure --compu", "--compute")])
def test_bash_completes_tasks_and_flags(typed, offered):
    script = tf_refit("--print-completion-script", "bash", code=0).stdout
    function = re.search(r"complete -F (\S+)", script)[1]
    script += f"""
        PATH={shlex.quote(str(TF_REFIT.parent))}:$PATH
        COMP_WORDS=(tf-refit {typed}); COMP_CWORD={len(typed.split())}
        {function} tf-refit "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [offered]


def test_invokes_own_dry_flag_is_refused_since_it_would_not_hold_anything_back(home):
    assert "--dry-run" in tf_refit("--dry", "clean", "--all", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("bild", "Did you mean build?"),
        ("configure --comput 8.6", "Did you mean --compute?"),
        ("configure build --compute=8.6", "--compute is a flag of: matrix, configure"),
        ("configure --tag", "See `tf-refit --help configure`"),
        ("build --config lab.toml", "straight after `configure`"),
    ],
)
def test_a_mistyped_command_gets_a_next_step(typed, advice):
    assert advice in tf_refit(*typed.split(), code=2).stderr
