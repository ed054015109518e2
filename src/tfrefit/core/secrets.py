"""Finds credentials, and keeps them out of everything that is printed or stored."""

from __future__ import annotations

import re
from urllib.parse import unquote

MASK = "***"
_URL = re.compile(r"://\S+")
# People paste passwords with an unescaped "/", "#" or "@", which a URL parser takes for the host or path.
# A port or a drive, with a path after it, looks much the same.
_URL_LOGIN = re.compile(r"(?<=://)([^/]*|(?![A-Za-z]:[/\\])[^/:\[]*:(?!\d+[/\\]).{0,4096})@(?![^/]*@)")
_URL_TOKEN = re.compile(
    r"(?i)([?&][\w-]*(?:auth|token|key|signature|sig|secret|password|credential)=)[^&\s\"]+"
)

# A value stops at a quote or a backslash, so that masked JSON and shell words stay well formed.
_QUOTE = r"""\\?["']"""
_WORD = r"""[^\s"'\\]+"""
_SCHEME = r"(?:bearer|basic|token|digest|negotiate|ntlm|oauth|api-?key) +"
_VALUE = rf"(?:{_SCHEME})?{_WORD}(?:(?<=[;,]) +[\w-]+={_WORD})*"
_PHRASE = r"""[^\n"'\\]+"""
_HEADER_OPTION = rf"--[a-z_]{{1,40}}_header(?:=|[ \t]+|\\t|{_QUOTE},? )"
_SECRET_NAME = (
    r"(?:authorization|cookie|token|secret|passw(?:or)?d|(?:api|access|secret|private)[_-]?key|-signature"
    r"|passphrase|credentials?|(?-i:_(?:KEY|PASS|PAT|PWD|AUTH)|(?:TOKEN|SECRET|PASSWORD)_\w{1,40}))"
)
_SECRET_HEADER = r"(?:authorization|cookie|-token|api-?key)"
# The first group is what stays.
_NAMED_SECRETS = (
    rf"({_QUOTE}{_HEADER_OPTION}[\w.-]+=|{_HEADER_OPTION}{_QUOTE}[\w.-]+=){_PHRASE}",
    rf"({_HEADER_OPTION}[\w.-]+={_QUOTE}|{_SECRET_NAME}={_QUOTE})(?![\s,]){_PHRASE}",
    rf"({_HEADER_OPTION}[\w.-]+=|{_SECRET_HEADER}: +){_VALUE}",
    rf"({_SECRET_NAME}=)(?!=|\*\*\*){_VALUE}",
    rf"((?:password|token|api[_-]?key){_QUOTE}: {_QUOTE}){_PHRASE}",
    rf"(--(?:[a-z]{{1,20}}-)?password +)(?!-){_WORD}",
    rf"(_proxy=(?:{_QUOTE})?)[^\s/\"'\\]{{1,256}}(?=@)",  # Such a variable needs no "http://".
    r"(\b(?-i:Bearer) +)[\w.~+/=-]{8,}",
)
_CLUES = (
    "_header", "auth", "cookie", "token", "secret", "pass", "key", "bearer", "_proxy", "-signature",
    "credential", "_pat=", "_pwd",
)  # fmt: skip

# No list of secret names is whole, so a variable's value is masked unless its name is known to be harmless.
_HARMLESS_NAME = re.compile(
    # Places, tools, versions and compiler options.
    r"(?:\w+_)?(?:PATHS?|DIRS?|HOME|ROOT|PREFIX|VERSION|COMPILER|CAPABILITIES|(?i:proxy))"
    r"|(?:C|CXX|CPP|LD|NVCC|XLA_|TF_XLA_|NVCC_APPEND_|NVCC_PREPEND_|CC_OPT_)FLAGS"
    r"|CC|CXX|CPP|AR|AS|LD|CPATH|PYTHONPATH|PYTHONHASHSEED|PYTHONWARNINGS|LD_PRELOAD|VIRTUAL_ENV|SOURCE_DATE_EPOCH"
    r"|PWD|TMP|TEMP|TMPDIR|LANG|LC_[A-Z]+|TZ|INCLUDE|LIB|LIBPATH|SYSTEMROOT|GLIBC_TUNABLES|KERAS_BACKEND"
    r"|OPENBLAS_CORETYPE"
    # What Bazel's and TensorFlow's rules read.
    r"|BAZEL_(?:SH|VC|VS|LLVM|LINKOPTS|LINKLIBS|CXXOPTS|CONLYOPTS)|MSYS2_ARG_CONV_EXCL"
    r"|TF_SYSTEM_LIBS|WHEEL_NAME|ML_WHEEL_(?:TYPE|VERSION_SUFFIX)|TFREFIT_(?:TOOLCHAIN|OFFLINE)"
    r"|(?:CUDA|NVIDIA)_VISIBLE_DEVICES|CUDA_CACHE_MAXSIZE|PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
)
_HARMLESS_VALUE = re.compile(r"(?i)(?:[0-9]{1,3}|true|false|yes|no|on|off|\*\*\*)[`),.;:]*")
_ENV_OPTION = rf"--[a-z_]{{1,20}}_env(?:=|[ \t]+|\\t|{_QUOTE},? )"
_PASSED_ON = "(?:--bazel-option[= ])?"
_NAME = r"(?P<name>[\w.-]{1,200})="
_IN_QUOTES = r"""[^\n"\\]|\\\\|\\[^\n"]"""
_ANY_VALUE = (
    r"""(?:(?P<single>')|(?P<double>\\?")(?![\s,]))?)(?P<value>"""
    rf"""(?(single)[^\n']+(?=')|(?(double)(?:{_IN_QUOTES})+|(?!=)(?:[^\s"'\\]|\\\\|\\[^\s"'nt])+)))"""
)
# Text without which a pattern cannot match, and the pattern. Its first group stays, and ends with the name.
_ASSIGNMENTS = (
    # A whole option, whose value may hold spaces.
    ("_env", rf"(?m)(^(?:[a-z:]+ )?{_ENV_OPTION}{_NAME})(?![\"'])(?P<value>.+?)(?= (?:-[-a-z]|//)|$)"),
    ("_env", rf"((?:'{_PASSED_ON}{_ENV_OPTION}|{_ENV_OPTION}'){_NAME})(?P<value>[^\n']+)(?=')"),
    ("_env", rf'((?:"{_PASSED_ON}{_ENV_OPTION}|{_ENV_OPTION}\\?"){_NAME})(?P<value>(?:{_IN_QUOTES})+)'),
    ("_env", rf"({_ENV_OPTION}{_NAME}{_ANY_VALUE}"),
    # The environment that Bazel prints for a failed step, on Windows and elsewhere.
    ("SET ", rf"(?m)(^ *SET {_NAME})(?P<value>.+)"),
    (" \\", rf"(?m)(^ +(?=[\w.-]+=.* \\$){_NAME}{_ANY_VALUE}"),
    # A word in capitals anywhere, but not a macro after -D.
    ("_", rf"((?P<name>[A-Z](?:(?<![\w./-].)|(?<=\\[nt].))[A-Z0-9]*_[A-Z0-9_]+)={_ANY_VALUE}"),
)

_URL_PATH = re.compile(r"""(?<!file)(://[^/\s"'\\]+)(/[^\s"'\\?#]+)""")
_SEGMENT = re.compile(r"(?<=/)[\w.~+=%-]+")
# As in the addresses of conda and packagecloud. PyPI and Debian file a package under its first letter.
_TOKEN_FOLLOWS = re.compile(r"/(?:t|token|priv)/$")
_FILED_BY_LETTER = re.compile(r"/(?:packages/source|pool/[\w-]+)/t/$")
_HASH_FOLLOWS = re.compile(
    r"(?:/(?:\+?archive|commits?|blob|tree|raw|tarball|zipball|tar\.gz|zip|get"
    r"|cas|ac|md5|sha(?:1|256|512)|\+f/\w+|packages/\w\w/\w\w)"
    r"|raw\.githubusercontent\.com/[^/]+/[^/]+)/$"
)
_FILE_NAME = re.compile(r".*\.(?:[a-z]\w{0,7}|7z)[.]?")
_TOKEN = re.compile(
    r"^(?:gh[pousr]_|github_pat_|gl[a-z]{2,4}-|pypi-Ag|eyJ)[\w-]{8}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-"
    # A long run of letters and digits that is no word with a number after it.
    r"|(?<![A-Za-z0-9])(?![A-Za-z]?[a-z]*[0-9]{0,4}(?![A-Za-z0-9]))"
    r"(?:(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{12}|(?=(?:[A-Z]*[a-z]+[A-Z]){4})[A-Za-z]{16})"
)
_known: set[str] = set()


def remember(secret: str) -> None:
    """Makes `redact` mask this text from now on."""
    if len(secret) >= 4:  # Masking a shorter one would garble the output and give the secret away.
        _known.add(secret)


def split_credentials(url: str) -> tuple[str, str | None, str | None]:
    """The URL without its user and password, and those two. The password is masked from now on."""
    if not (login := _URL_LOGIN.search(url)):
        return url, None, None
    user, _, password = login[1].partition(":")
    remember(password)
    remember(unquote(password))
    return url[: login.start()] + url[login.end() :], unquote(user) or None, unquote(password) or None


def _masked_path(url: re.Match[str]) -> str:
    host, path = url.groups()

    def masked(segment: re.Match[str]) -> str:
        before = host + path[max(0, segment.start() - 200) : segment.start()]
        is_last = not path.startswith("/", segment.end())
        if is_last and _FILE_NAME.fullmatch(segment[0]):
            return segment[0]
        is_announced = _TOKEN_FOLLOWS.search(before) and not (is_last or _FILED_BY_LETTER.search(before))
        return (
            MASK
            if is_announced or (_TOKEN.search(segment[0]) and not _HASH_FOLLOWS.search(before))
            else segment[0]
        )

    return host + _SEGMENT.sub(masked, path)


def mask_path_tokens(text: str) -> str:
    """Masks each part of a URL's path that looks like a token. File names and commits stay."""
    return _URL_PATH.sub(_masked_path, text)


def _masked_assignment(found: re.Match[str]) -> str:
    is_harmless = _HARMLESS_NAME.fullmatch(found["name"]) or _HARMLESS_VALUE.fullmatch(found["value"])
    return found[0] if is_harmless else found[1] + MASK


def redact(text: str) -> str:
    """Masks credentials, and the value of every variable that is not known to be harmless."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    if "://" in text:
        text = _URL.sub(lambda url: _URL_LOGIN.sub(f"{MASK}@", url[0]), text)
        text = mask_path_tokens(_URL_TOKEN.sub(rf"\1{MASK}", text))
    if _has_clue(text):  # The patterns are slow, and few lines need them.
        text = "\n".join(_mask_named(line) if _has_clue(line) else line for line in text.split("\n"))
    for clue, pattern in _ASSIGNMENTS if "=" in text else ():
        if clue in text:
            text = re.sub(pattern, _masked_assignment, text)
    return text


def _has_clue(text: str) -> bool:
    return any(map(text.lower().__contains__, _CLUES))


def _mask_named(line: str) -> str:
    for pattern in _NAMED_SECRETS:
        line = re.sub(pattern, rf"\1{MASK}", line, flags=re.IGNORECASE)
    return line
