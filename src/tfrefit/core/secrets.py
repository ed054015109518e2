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
    r"|(?-i:_KEY|_PASS))"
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
_CLUES = ("_header", "auth", "cookie", "token", "secret", "pass", "key", "bearer", "_proxy", "-signature")
_known: set[str] = set()


def remember(secret: str) -> None:
    """From now on `redact` masks this text too."""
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


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    if "://" in text:
        text = _URL.sub(lambda url: _URL_LOGIN.sub(f"{MASK}@", url[0]), text)
        text = _URL_TOKEN.sub(rf"\1{MASK}", text)
    if _has_clue(text):  # The patterns are slow, and few lines need them.
        text = "\n".join(_mask_named(line) if _has_clue(line) else line for line in text.split("\n"))
    return text


def _has_clue(text: str) -> bool:
    return any(map(text.lower().__contains__, _CLUES))


def _mask_named(line: str) -> str:
    for pattern in _NAMED_SECRETS:
        line = re.sub(pattern, rf"\1{MASK}", line, flags=re.IGNORECASE)
    return line
