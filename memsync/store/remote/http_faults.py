"""Saying why a request over http failed."""

import ssl
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime

import urllib3
from urllib3 import exceptions

from memsync.errors import describe
from memsync.store.remote.failures import Fault, dropped, rate_limited, stalled, turned_away
from memsync.store.remote.pools import PROXY_REMEDY

LOGIN_REMEDY = (
    "Set MEMSYNC_TOKEN to a token that may write, or save one with a git credential helper; run `memsync sync`."
)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that urllib3 wrapped in it."""
    while error:
        yield error
        error = next((item for item in error.args if isinstance(item, BaseException)), error.__cause__)


def _diagnose(error: Exception, limit: float) -> Fault:
    causes = list(_causes(error))
    inner = causes[-1]
    said = describe(inner) if isinstance(inner, OSError) else str(inner)
    if isinstance(inner, ssl.SSLCertVerificationError):
        return Fault("certificate", f"its certificate is not trusted: {inner.verify_message}")
    if isinstance(inner, ssl.SSLError) and not isinstance(inner, ssl.SSLEOFError | ssl.SSLZeroReturnError):
        remedy = "Check the address and port, and http.sslCert if the server wants one; then run `memsync sync`."
        return Fault("certificate", f"no secure connection could be agreed: {said}", remedy)
    if "connection failed: 407" in said:
        return Fault("credentials", "the proxy refused the credentials", PROXY_REMEDY)
    if "connection failed: 4" in said:
        return Fault("proxy", f"the proxy refused: {said}", PROXY_REMEDY)
    if isinstance(error, exceptions.LocationValueError):
        return Fault("address", "it is not a valid address")
    connected = not any(isinstance(cause, exceptions.ConnectTimeoutError) for cause in causes)
    if connected and any(isinstance(cause, TimeoutError | exceptions.ReadTimeoutError) for cause in causes):
        return stalled(limit)
    return dropped(f"through the proxy, {said}" if isinstance(error, exceptions.ProxyError) else said)


@contextmanager
def on_the_network(limit: float) -> Iterator[None]:
    """Around a use of the network, whose errors become a `Fault`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exceptions.InsecureRequestWarning)  # http.sslVerify asked for it.
            yield
    except (exceptions.HTTPError, OSError) as error:
        raise _diagnose(error, limit) from None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    """For how long a server asks to be left alone, in seconds. It may give a date instead."""
    text = response.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        return max(0, float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time())
    return 0


def fault_of(response: urllib3.BaseHTTPResponse, limit: float, *, pushing: bool) -> Fault:
    """What is wrong, where a response is not git's answer."""
    status, said = response.status, f"HTTP {response.status}"
    if response.headers.get("content-type", "").startswith("text/plain"):
        with on_the_network(limit):
            said += f": {response.read1(2000).decode(errors='replace')}"
    if status == 200:
        return Fault("no-repository", "what answered is a web page, not a git server")
    if status in (404, 410):
        return Fault("no-repository", f"there is no such repository, or no access to it ({said})")
    if status == 407:
        return Fault("credentials", "the proxy refused the credentials", PROXY_REMEDY)
    if status in (403, 429, 503) and (seconds := _retry_after(response)):
        return rate_limited(said, seconds)
    if status in (408, 429) or status >= 500:
        return dropped(said)
    if (fault := turned_away(said)).kind == "refused":
        return fault
    if pushing and status >= 400:
        return Fault("refused", f"it refused the push: {said}")
    if status == 403:
        return Fault("credentials", f"it refused access: {said}", LOGIN_REMEDY)
    return Fault("remote-error", f"the server said {said}")
