import json
import re
import sys

import pytest

from support import plans
from support.labs import manifest_of
from support.machines import linux, windows
from tfrefit.build.plan import places_of
from tfrefit.core import secrets
from tfrefit.core.console import print_table, result, warn
from tfrefit.core.data import CONFIGS
from tfrefit.core.documents import to_json
from tfrefit.core.process import stream
from tfrefit.core.secrets import redact, remember, split_credentials
from tfrefit.plan.bazelrc import render_bazelrc
from tfrefit.source.addresses import shown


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
    *(
        f"build --{option}={name}=<s3cret> --jobs=2"
        for option in ("action_env", "repo_env", "host_action_env", "define")
        for name in (
            "GITHUB_PAT",
            "AWS_CREDENTIALS",
            "DB_PWD",
            "NPM_AUTH",
            "GPG_PASSPHRASE",
            "LAB_OPEN_SESAME",
        )
    ),
    "--copt=-DGITHUB_TOKEN_RO=<s3cret> --copt=-DSECRET_KEY_BASE=<s3cret> -s",
    "--action_env=sesame=<s3cret and more>",
    "tf-refit configure --bazel-option=--test_env=Sesame=<s3cret> build",
    "tf-refit configure '--bazel-option=--repo_env=SESAME=<s3cret and more>' build",
    'build "--action_env=SESAME=<s3cret and more>"',
    'build --action_env SESAME="<s3cret and more>" --jobs=2',
    '["--action_env", "sesame=<s3cret and more>", "build"]',
    "  'build' options: --action_env sesame=<s3cret> --jobs=2",
    "  exec env - \\\n    PATH=/bin \\\n    sesame=<s3cret> \\\n    OTHER='<s3cret and more>' \\\n  gcc",
    "cd C:/b\n  SET SESAME=<s3cret and more>\n  cl.exe",
    "GET https://dl.example.org/<s3cretXk29fLq0Zb>/lab/simple/ failed",
    "https://conda.example.org/t/<s3cret>/lab/a.conda",
    "--remote_cache=https://cache.example.org/<ghp_s3cretabcdefgh> -s",
    "https://example.org/<0b1c2d3e-aaaa-bbbb-cccc-123456789012>/v2.14.1.tar.gz",
    "https://example.org/dl/<0123456789abcdef0123456789abcdef01234567>/v2.14.1.tar.gz",
    "export TWINE_PASSWORD='<s3cret and more>' && true",
]


@pytest.mark.parametrize("marked", NAMED)
def test_headers_and_variables_that_hold_secrets(marked):
    """What stands between < and > is the secret."""
    text, masked = re.sub("<(.*?)>", r"\1", marked), re.sub("<.*?>", "***", marked)
    assert redact(text) == redact(masked) == masked
    in_json = json.loads(redact(json.dumps([text, "next"], indent=1)))[0]
    assert "\n" in text or "s3cr" not in in_json  # A log's lines are masked before they become JSON.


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
        "--copt=-DEIGEN_MAX_ALIGN_BYTES=abc --copt=-march=haswell --define=tf_api_version=v2",
        "--action_env=CXXFLAGS=-O1 --repo_env=MY_SWITCH=1",
        "--action_env=MY_TOOL_PATH=/opt/x --action_env=PASSED_ON",
        "https://github.com/a/b/archive/0123456789abcdef0123456789abcdef01234567.tar.gz",
        "https://gitlab.com/a/b/-/archive/0123456789abcdef0123456789abcdef01234567/b-0123456789abcdef.tar.gz",
        "https://example.org/manylinux2014/ComputeLibrary/cu122.cudnn89.sm61.75.avx2/+simple/",
        "file:///tmp/0123456789abcdef/simple/",
        "https://example.org/repo/pkgs/a/a-1.tar.bz2/sha512/" + "0123456789abcdef" * 8 + "/a-1.tar.bz2",
        "https://pypi.python.org/packages/source/t/typing_extensions/typing_extensions-4.2.0.tar.gz",
        "https://deb.debian.org/debian/pool/main/t/tensorflow/tensorflow_2.14.1+dfsg.orig.tar.xz",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_what_repeats_a_build_stays_readable():
    source = (CONFIGS.parent / "src/tfrefit/plan/bazelrc.py").read_text()
    names = set(re.findall(r'_env\("(\w+)", (?!1\)|int\()', source))
    assert len(names) > 25
    lines = [f'build --action_env {name}="/some/value"' for name in names]
    for snapshot, tag in ((linux(), "v2.14.1"), (linux(cudnn="9.3.0"), "v2.20.0"), (windows(), "v2.10.1")):
        recipe = plans.plan(snapshot, tag)
        lines += render_bazelrc(recipe, places_of(recipe)).splitlines()
    assert [line for line in lines if redact(line) != line] == []


def test_no_advice_or_cure_of_ours_is_masked():
    lines = [line for table in CONFIGS.glob("*.toml") for line in table.read_text().splitlines()]
    texts = [line for line in lines if re.match(r"(fix|by_hand|options|remedy|why|cause|url)\w* =", line)]
    assert len(texts) > 400
    assert [line for line in texts if redact(line) != line] == []


def test_the_manifest_holds_no_unknown_variables_value():
    options = ("--action_env=LAB_SESAME=s3cret and more", "--copt=-O1")
    manifest = to_json(manifest_of(plans.plan(linux(), "v2.14.1", bazel_options=options)))
    assert "--copt=-O1" in manifest and "s3cret" not in manifest and "and more" not in manifest


def test_a_sources_origin_holds_no_token():
    assert shown("https://example.org/s3cretXk29fLq0Zb/tf.git") == "https://example.org/***/tf.git"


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
