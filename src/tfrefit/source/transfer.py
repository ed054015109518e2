"""One file over HTTP: streamed, retried with backoff, and resumed where it broke off."""

from __future__ import annotations

import re
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from time import sleep, time

import requests
import urllib3

from tfrefit.core.console import rich_console, say
from tfrefit.core.documents import fingerprint, load_cached, save_cached
from tfrefit.core.errors import RefitError
from tfrefit.core.files import human_size, remove_tree
from tfrefit.source.addresses import NotFound, shown, without_credentials
from tfrefit.source.limits import past_limit

PAUSES = (0.5, 1, 2, 4)  # Seconds between tries that bring nothing new.
LONGEST_PAUSE = 120
TIMEOUTS = (15, 60)  # Seconds to connect, and of silence.
_BLOCK = 64 * 1024
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_CHECK_NETWORK = "Check the network and HTTPS_PROXY, or name a mirror. The next run resumes the download."


class _Setback(Exception):
    """A failure that may pass."""

    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = min(pause, LONGEST_PAUSE)


def _retry_after(response: requests.Response) -> float:
    text = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        return int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time()
    return 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _reason(error: BaseException) -> str:
    """The system's own words. Those of requests repeat the URL, token and all."""
    for cause in _causes(error):
        if isinstance(cause, TimeoutError):
            return "the server did not answer in time"
        if isinstance(cause, OSError) and isinstance(cause.strerror, str):
            return cause.strerror
    return "the connection broke off"


@contextmanager
def _progress(name: str, done: int, total: int | None, quiet: bool) -> Iterator[Callable[[int], None]]:
    if quiet or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=rich_console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(name, total=total, completed=done)
        yield lambda count: bar.advance(task, count)


class Transfer:
    def __init__(
        self, url: str, partial: Path, limit: int, quiet: bool, session: requests.Session | None
    ) -> None:
        self._get = session.get if session else requests.get
        self._url, self._partial, self._limit, self._quiet = url, partial, limit, quiet
        self._shown = shown(url)
        self._identity = fingerprint(without_credentials(url))
        # Says which address, and which edition of its file, the partial file is the start of.
        self._note = partial.with_name(f"{partial.name}.json")
        self._validator = ""
        self._resumed = self._answered = False

    def complete(self, *, hash_is_known: bool) -> bool:
        """Fills the partial file. Returns whether it was pieced together from several answers."""
        identity, self._validator = load_cached(self._note, tuple[str, str]) or ("", "")
        if identity != self._identity or not (self._validator or hash_is_known):
            remove_tree(self._partial)
        self._say(f"Downloading {self._shown}")
        furthest, pauses = self._held(), iter(PAUSES)
        while True:
            try:
                self._try()
            except _Setback as setback:
                if self._held() > furthest:
                    furthest, pauses = self._held(), iter(PAUSES)
                if (pause := next(pauses, None)) is None:
                    raise self._failure(str(setback), _CHECK_NETWORK) from None
                pause = max(pause, setback.pause)
                self._say(f"  {setback}; trying again in {pause:.3g} s")
                sleep(pause)
            else:
                self._note.unlink(missing_ok=True)
                return self._resumed

    def _say(self, message: str) -> None:
        if not self._quiet:
            say(message)

    def _held(self) -> int:
        return self._partial.stat().st_size if self._partial.is_file() else 0

    def _failure(self, reason: str, next_step: str) -> RefitError:
        return RefitError(f"Cannot download {self._shown}: {reason}.", next_step)

    def _try(self) -> None:
        headers = {"Accept-Encoding": "identity"}
        if held := self._held():
            headers["Range"] = f"bytes={held}-"
            if self._validator:
                headers["If-Range"] = self._validator
        try:
            with self._get(self._url, headers=headers, stream=True, timeout=TIMEOUTS) as response:
                self._answered = True
                self._store(response, *self._span(response, held))
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE" not in str(error):
                raise _Setback(_reason(error)) from None
            advice = "If your network signs traffic itself, set REQUESTS_CA_BUNDLE to its certificate file."
            raise self._failure(_reason(error), advice) from None
        except requests.TooManyRedirects:
            raise self._failure("it redirects without end", "Check the address.") from None
        except ValueError:
            advice = "Check the address and any proxy's. In a password, write / as %2F and # as %23."
            raise self._failure("it is not a valid http(s) address", advice) from None
        except requests.exceptions.ProxyError as error:
            raise self._setback(error, f"the proxy failed ({_reason(error)})") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise self._setback(error, _reason(error)) from None

    def _setback(self, error: Exception, reason: str) -> Exception:
        """Returns an error to retry after, or a final one if the host's name has never resolved."""
        if not self._answered and any(isinstance(cause, socket.gaierror) for cause in _causes(error)):
            return self._failure(reason, _CHECK_NETWORK)
        return _Setback(reason)

    def _span(self, response: requests.Response, held: int) -> tuple[int, int | None]:
        """Returns where in the file the answer starts, and the file's whole size."""
        status = response.status_code
        answer = f"the server answered {status}"
        if status == 200:
            length = response.headers.get("Content-Length", "")
            return 0, int(length) if length.isdecimal() else None
        if status in (206, 416):
            span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if status == 206 and span and int(span[1]) <= held:
                return int(span[1]), int(span[2])
            remove_tree(self._partial)
            raise _Setback("the server could not resume")
        if status in _PASSING_STATUSES:
            raise _Setback(answer, _retry_after(response))
        if status in (404, 410):
            raise NotFound(f"Cannot download {self._shown}: {answer}, no such file.", "Check the address.")
        if status in (401, 403, 407):
            raise self._failure(answer, "Check the credentials, in the URL, ~/.netrc or HTTPS_PROXY.")
        raise self._failure(answer, "Check the address.")

    def _store(self, response: requests.Response, start: int, total: int | None) -> None:
        if total and total > self._limit:
            raise past_limit(self._shown, human_size(self._limit))
        self._resumed = start > 0
        name = self._shown.partition("?")[0].rpartition("/")[2]
        with self._partial.open("ab") as file, _progress(name, start, total, self._quiet) as advance:
            file.truncate(start)
            if not start:
                tag = response.headers.get("ETag", "")  # If-Range does not take a weak one.
                self._validator = tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
                save_cached(self._note, (self._identity, self._validator))
            position = start
            # Undecoded, since some servers label a .tar.gz as gzip-encoded.
            for block in response.raw.stream(_BLOCK, decode_content=False):
                position += file.write(block)
                if position > self._limit:
                    file.truncate(0)
                    raise past_limit(self._shown, human_size(self._limit))
                advance(len(block))
        if total is not None and position != total:
            raise _Setback("the connection broke off")
