import json
import re
import sys

import pytest

from tfrefit.core import secrets
from tfrefit.core.console import print_table, result, warn
from tfrefit.core.process import stream
from tfrefit.core.secrets import redact, remember, split_credentials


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


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("https://host:80/a@b", ("https://host:80/a@b", None, None)),
        ("https://t0ken@host/", ("https://host/", "t0ken", None)),
        ("https://me%40lab:a%2Fb@host/", ("https://host/", "me@lab", "a/b")),
        ("https://me:/a#b@c@host/x", ("https://host/x", "me", "/a#b@c")),
    ],
)
def test_splitting_and_masking_agree_on_what_the_credentials_are(url, parts):
    assert redact(url).replace("***@", "") == parts[0]
    assert split_credentials(url) == parts


NAMED = [
    *(
        f"build --{option}_header=x-lab=<s3cret> --jobs=2"
        for option in ("remote", "remote_cache", "remote_exec", "remote_downloader", "bes")
    ),
    "  'build' options: --remote_header=Authorization=<Bearer s3cret> --jobs=2",
    "build --remote_header x-lab=<s3cret> //a:b",
    "build '--remote_header=x-lab=<s3cret and more>' --jobs=2",
    'build --remote_header="x-lab=<s3cret and more>" --jobs=2',
    'build --remote_header=x-lab="<s3cret and more>" --jobs=2',
    "build --remote_header=Cookie=<a=s3cret; b=s3cret> --jobs=2",
    "build --remote_header\tx-lab=<s3cret> //a:b",
    '["--remote_header", "x-lab=<s3cret>", "build"]',
    "--repo_env=HTTPS_PROXY=<me:s3cret>@proxy:3128 --repo_env=NO_PROXY=lab",
    "--repo_env=ARTIFACTORY_KEY=<s3cret> --repo_env=DB_PASS=<s3cret> -s",
    "wget --proxy-password <s3cret> host",
    "{'password': '<s3cret>', 'user': 'me'}",
    "X-Amz-Signature=<s3cret>",
    "x-api-key=<s3cret>",
    "ERROR: refused Authorization=<Bearer s3cret> twice",
    "> authorization: <Basic czNjcmV0==>",
    "curl -H 'PRIVATE-TOKEN: <s3cret>' host",
    "{'Authorization': 'Bearer <s3cret.s3cret>'}",
    "--repo_env=AWS_SECRET_ACCESS_KEY=<s3/cr+et> --action_env=GITHUB_TOKEN=<s3cret> -s",
    "--host_jvm_args=-Dhttp.proxyPassword=<s3cret>",
    "export TWINE_PASSWORD='<s3cret and more>' && true",
]


@pytest.mark.parametrize("marked", NAMED)
def test_headers_and_variables_that_hold_secrets(marked):
    """What stands between < and > is the secret."""
    text, masked = re.sub("<(.*?)>", r"\1", marked), re.sub("<.*?>", "***", marked)
    assert redact(text) == redact(masked) == masked
    assert "s3cr" not in json.loads(redact(json.dumps([text, "next"], indent=1)))[0]


def test_a_header_does_not_reach_a_log(tmp_path):
    option = "--remote_header=x-api-key=s3cret"
    stream([sys.executable, "-c", "import sys; print(sys.argv[1])", option], tmp_path / "log", print)
    assert (tmp_path / "log").read_text().count("x-api-key=***") == 2


@pytest.mark.parametrize(
    "text",
    [
        "@local_config_cuda//cuda:x",
        "https://host:80/a@b",
        "me@host:tf.git",
        "file://C:/a@b",
        "a.cc:1:1: error: unexpected token: foo",
        "if (token==end) key=1;",
        "--process_headers_in_dependencies=true --features=parse_headers",
        '["--token=", "next"]',
        "Set TWINE_PASSWORD to the token, a bearer credential.",
    ],
)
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
