"""Reads indexes, on a server or in a directory."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import requests
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from tfrefit.core.documents import DOCUMENT_LIMIT
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.files import GIB, MIB, human_size
from tfrefit.publish.address import Address, path_of
from tfrefit.source.download import download

WHEEL_LIMIT = 8 * GIB
_TIMEOUT = (15, 300)  # Seconds to connect, and of silence; a server may hash a large wheel before it answers.
_REDIRECT_LIMIT = 5


@dataclass(frozen=True)
class Listed:
    """A wheel on an index's page."""

    filename: str
    version: Version
    url: str
    sha256: str | None
    yanked: bool


class _Anchors(HTMLParser):
    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []
        self.feed(page.decode(errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and dict(attrs).get("href"):
            self.found.append(dict(attrs))


class Client(requests.Session):
    """A session with timeouts, which shows its credentials to the index's own server alone."""

    def __init__(self, address: Address) -> None:
        super().__init__()
        self.address = address
        self.login = (address.username, address.password or "") if address.username else None

    def request(self, method: str | bytes, url: str | bytes, *arguments: Any, **options: Any) -> Any:
        if self.login and urlsplit(str(url))[:2] == urlsplit(self.address.url)[:2]:
            options["auth"] = tuple(word.encode() for word in self.login)
        # requests would let REQUESTS_CA_BUNDLE outrank the session's own certificate.
        options |= {"timeout": _TIMEOUT, "verify": self.verify}
        return super().request(method, url, *arguments, **options)

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except requests.exceptions.SSLError as error:
            raise StepFailed(
                f"The TLS connection to {self.address.url} failed: {_root_cause(error)}.",
                "Set REQUESTS_CA_BUNDLE to the certificate of your lab's authority.",
            ) from error
        except requests.RequestException as error:
            raise StepFailed(
                f"Cannot reach {self.address.url}: {_root_cause(error)}.",
                "Check the URL and that the server is up, then run this again.",
            ) from error

    def check(self, response: requests.Response, purpose: str) -> None:
        """Raises for a failed response. `purpose` completes the sentence "Could not ..."."""
        if response.status_code < 300:
            return
        remedy = "Check the URL and the server's log, then run this again."
        if response.status_code in (401, 403):
            remedy = (
                "Check the user name and password, and that this user may do that."
                if self.login
                else "Give credentials: TWINE_USERNAME and TWINE_PASSWORD to publish, ~/.netrc to read."
            )
        elif response.is_redirect:
            remedy = f"Give the URL that it redirects to: {response.headers['Location']}"
        elif response.status_code == 413:
            remedy = "Raise the server's limit on uploads (client_max_body_size in nginx)."
        raise StepFailed(
            f"Could not {purpose}: {response.url} answered {response.status_code} {response.reason}.", remedy
        )

    @cached_property
    def is_devpi(self) -> bool:
        if self.address.directory:
            return False
        url = self.address.url.partition("{")[0].rpartition("/")[0] + "/"
        with self.explaining_failures(), self.get(url, stream=True, allow_redirects=False) as response:
            return "X-Devpi-Server-Version" in response.headers

    def simple_url(self, index: str) -> str:
        if self.is_devpi:
            return f"{index}+simple/"
        # Warehouse takes uploads at /legacy/ and Azure at /upload/, each beside /simple/.
        return (index if self.address.directory else re.sub(r"/(legacy|upload)/$", "/", index)) + "simple/"

    def page(self, url: str, accept: str = "text/html") -> tuple[str, bytes] | None:
        """Reads a page, and returns its final URL and its content. None if there is no such page."""
        if self.address.directory:
            path = path_of(url) / "index.html" if url.endswith("/") else path_of(url)
            if not path.is_file():
                return None
            with path.open("rb") as stream:
                return url, _limited(url, iter(lambda: stream.read(MIB), b""))
        for _ in range(_REDIRECT_LIMIT):
            with (
                self.explaining_failures(),
                self.get(url, headers={"Accept": accept}, stream=True, allow_redirects=False) as response,
            ):
                if response.status_code == 404:
                    return None
                if not response.is_redirect:
                    self.check(response, "read the index")
                    return url, _limited(url, response.iter_content(MIB))
                url = urljoin(url, response.headers["Location"])
            # pypiserver sends questions about what it lacks on to PyPI.
            if urlsplit(url).hostname != urlsplit(self.address.url).hostname:
                return None
        raise StepFailed(f"{url} redirects without end.", "Check the server's configuration.")

    def devpi_result(self, url: str) -> dict[str, Any] | None:
        """What devpi's JSON API says of a user or an index."""
        page = self.page(url.rstrip("/"), "application/json")
        try:
            return dict(json.loads(page[1])["result"]) if page else None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise StepFailed(f"{url} is no devpi user or index.", "Give it as /USER/{variant}.") from error

    def _links(self, url: str) -> Iterator[tuple[str, bool]]:
        if page := self.page(url):
            for anchor in _Anchors(page[1]).found:
                try:
                    link = urljoin(page[0], anchor["href"])
                except ValueError:
                    continue
                # A server's page must not make us read a file of this machine.
                if self.address.directory or link.lower().startswith(("http://", "https://")):
                    yield link, "data-yanked" in anchor

    def folders(self, url: str) -> list[str]:
        """The names one level below `url`: a devpi user's indexes, or those that the page links to."""
        if self.is_devpi:
            return sorted((self.devpi_result(url) or {}).get("indexes", ()))
        below = (
            re.fullmatch(rf"{re.escape(url)}([\w.-]+)/(?:simple/)?", link) for link, _ in self._links(url)
        )
        return sorted({match[1] for match in below if match})

    def wheels(self, index: str, project: str) -> list[Listed]:
        listed = []
        for link, yanked in self._links(f"{self.simple_url(index)}{project}/"):
            url, fragment = urldefrag(link)
            filename = unquote(urlsplit(url).path.rpartition("/")[2])
            try:
                version = parse_wheel_filename(filename)[1]
            except InvalidWheelFilename:
                continue
            digest = re.fullmatch(r"sha256=([0-9a-f]{64})", fragment.lower())
            listed.append(Listed(filename, version, url, digest[1] if digest else None, yanked))
        return listed

    @contextmanager
    def downloaded(self, wheel: Listed) -> Iterator[Path]:
        """Downloads a wheel for the length of the block, and checks any hash that the index lists."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "download.whl")
            try:
                download(wheel.url, copy, sha256=wheel.sha256, limit=WHEEL_LIMIT, session=self)
            except RefitError as error:  # The server is at fault, not the request.
                remedy = "Check the server. If the wheel there is damaged, publish it again."
                raise StepFailed(error.cause, remedy) from error
            yield copy


def _limited(url: str, blocks: Iterator[bytes]) -> bytes:
    content = b""
    for block in blocks:
        content += block
        if len(content) > DOCUMENT_LIMIT:
            limit = human_size(DOCUMENT_LIMIT)
            raise RefitError(f"{url} is larger than the limit of {limit}.", "Check the index's URL.")
    return content


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error)
