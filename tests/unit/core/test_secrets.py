import pytest

from tfrefit.core import secrets
from tfrefit.core.console import print_table, result, warn
from tfrefit.core.secrets import redact, remember


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("at https://me:pw@host/a now", "at https://***@host/a now"),
        ("https://me:ab/cd@host/x?auth=abc", "https://***@host/x?auth=***"),
        ("grpcs://token@host:443", "grpcs://***@host:443"),
        ("https://me@lab:p@w@host/", "https://***@host/"),
        ("https://h/f?private_token=abc&ref=v1", "https://h/f?private_token=***&ref=v1"),
        ("https://h/f?a=1&X-Amz-Signature=abc", "https://h/f?a=1&X-Amz-Signature=***"),
    ],
)
def test_credentials_in_urls(text, redacted):
    assert redact(text) == redacted


@pytest.mark.parametrize("text", ["@local_config_cuda//cuda:x", "https://host:80/a@b", "me@host:tf.git"])
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_a_secret_that_holds_another_is_masked_whole():
    for secret in ("", "e", "open", "opensesame"):
        remember(secret)
    assert redact("the opensesame") == "the ***"


def test_every_way_of_printing_redacts_and_reads_no_markup(capsys):
    remember("hunter22")
    warn("hunter22")
    result("hunter22")
    print_table(["name"], [["[red]hunter22 :smile:"]])
    assert capsys.readouterr() == ("***\nname\n[red]*** :smile:\n", "warning: ***\n")
