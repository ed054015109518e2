import codecs
from pathlib import Path

import pytest

from tfrefit.core.errors import RefitError, Refusal
from tfrefit.core.files import MIB
from tfrefit.core.settings import Settings, load_settings
from tfrefit.core.versions import Capability

TEXT = 'tag = "v2.14.1"\ncuda = "/opt/cüda"\ncompute = "6.1,7.5"\nrehearse = true\njobs = 8\n'
COMPUTE = (Capability(6, 1), Capability(7, 5))
CLEAN = Settings(tag="v2.14.1", cuda="/opt/cüda", compute=COMPUTE, rehearse=True, jobs=8)


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(content, **flags):
    Path("tf-refit.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_settings(flags)


SAVED_FORMS = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16 without a bom": TEXT.encode("utf-16-le"),
    "ctrl-z": TEXT + "\x1a",
    "letter case": TEXT.replace("cuda =", "CUDA =").replace("true", '"TRUE"'),
    "spaces": TEXT.replace('= "', '=  " ').replace('"\n', ' " \n\t'),
    "trailing separator": TEXT.replace("7.5", "7.5,"),
    "quoted number": TEXT.replace("8", '"8"'),
    "format": "format = 1\n" + TEXT,
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(form):
    assert load(SAVED_FORMS[form]) == CLEAN


@pytest.mark.parametrize(
    "value", ['"6.1;7.5"', '"75 61"', '"SM_61, compute_75"', "[6.1, 7.5]", '[61, "sm_75", 7.5,]']
)
def test_capability_lists(value):
    assert load(f"compute = {value}").compute == COMPUTE


def test_unquoted_versions_keep_their_digits():
    assert load("cuda = 12.10\ncudnn = 8\npython = 3.10") == Settings(cuda="12.10", cudnn="8", python="3.10")


def test_flags_then_variables_then_the_file(monkeypatch):
    monkeypatch.setenv("TFREFIT_CUDA", "variable")
    monkeypatch.setenv("TFREFIT_CUDNN", "variable")
    monkeypatch.setenv("TFREFIT_NCCL", "")
    text = "\n".join(f'{name} = "file"' for name in ("cuda", "cudnn", "nccl", "tensorrt"))
    settings = load(text, cuda="flag", cudnn=None, tensorrt="")
    assert settings == Settings(cuda="flag", cudnn="variable", nccl="file")


def test_which_file_is_read(monkeypatch):
    assert load_settings({}) == Settings()
    Path("a.toml").write_text("jobs = 1")
    Path("b.toml").write_text("jobs = 2")
    monkeypatch.setenv("TFREFIT_CONFIG", "a.toml")
    assert (load("jobs = 3").jobs, load_settings({}, "b.toml").jobs) == (1, 2)
    with pytest.raises(RefitError, match=r"Cannot read the config file absent\.toml"):
        load_settings({}, "absent.toml")


def test_spellings_of_other_values(monkeypatch):
    monkeypatch.setenv("HOME", "/home/lab")
    settings = load("cpu-flags = '-mAVX, sse4.2'\ncuda_compiler = 'Clang'\nxla = 'off'\npatch-dir = '~/p'")
    assert settings == Settings(
        cpu_flags=("avx", "sse4_2"), cuda_compiler="clang", xla=False, patch_dir="/home/lab/p"
    )
    assert load("cpu_flags = 'none'").cpu_flags == ()


def test_all_problems_come_at_once_with_their_origin():
    with pytest.raises(Refusal) as caught:
        load("cudn = 8\nxla = 'maybe'", jobs="0")
    origins = [problem.cause.partition(":")[0] for problem in caught.value.problems]
    assert origins == ["cudn in tf-refit.toml", "xla in tf-refit.toml", "--jobs"]
    assert caught.value.problems[0].next_step == "Did you mean cudnn?"


REFUSED = {
    "newline": ('cuda = "/a\\nbuild --x"', "control character"),
    "windows escape": ('cuda = "C:\\tools"', "single quotes"),
    "bad escape": ('cuda = "C:\\CUDA"', "single quotes"),
    "unquoted": ("tag = 2.14.1", "not valid TOML"),
    "twice": ("cuda = 1\nCUDA = 2", "twice"),
    "list": ("cuda = [1, 2]", "a list or a table"),
    "nested list": ("compute = [[6.1]]", "a list or a table"),
    "fraction": ("jobs = 1.5", "whole number"),
    "truth for a count": ("jobs = true", "whole number"),
    "newer format": ("format = 2", "Upgrade"),
    "binary": (b"cuda = '\x81'", "is not text"),
    "deep": ("compute = " + "[" * 100_000, "not valid TOML"),
    "long number": ("jobs = " + "9" * 5000, "not valid TOML|whole number"),
    "large": ("#" * (MIB + 1), "limit of 1 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    content, message = REFUSED[case]
    with pytest.raises(RefitError, match=message):
        load(content)


@pytest.mark.parametrize("character", "\n\r\0\x1b\x85\u2028")
def test_no_flag_can_hold_a_line_break(character):
    with pytest.raises(Refusal, match="control character"):
        load_settings({"python": f"a{character}b"})


def test_a_relative_path_in_a_config_file_starts_at_that_file(tmp_path):
    (tmp_path / "lab" / "toolkit").mkdir(parents=True)
    config = tmp_path / "lab" / "build.toml"
    config.write_text(
        "out = 'wheels'\ncuda\xa0= 'toolkit'\ncudnn = 8.9\npython = 'python3'\nrules = 'C:\\r'\n"
    )
    settings = load_settings({}, str(config))
    assert (settings.out, settings.cuda) == (str(config.parent / "wheels"), str(config.parent / "toolkit"))
    assert (settings.cudnn, settings.python, settings.rules) == ("8.9", "python3", "C:\\r")


def test_variables_lose_cmds_quotes_and_a_misspelt_one_is_refused(monkeypatch):
    monkeypatch.setenv("TFREFIT_CUDA", '"C:\\My CUDA"')
    assert load_settings({}).cuda == "C:\\My CUDA"
    monkeypatch.setenv("TFREFIT_COMPTE", "8.6")
    with pytest.raises(RefitError, match="Did you mean compute"):
        load_settings({})
