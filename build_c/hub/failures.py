"""Which failures of the Hub's client are worth another try, and one sentence for each of the rest."""

import json
import re
import time
from collections.abc import Callable
from typing import TypeVar

from huggingface_hub import constants, errors, get_token
from huggingface_hub.utils import httpx, parse_ratelimit_headers  # type: ignore[attr-defined]

from build_c.console import say
from build_c.errors import BuildCError

T = TypeVar("T")

PAUSES = (0.5, 1, 2, 4, 8)  # seconds before each further try
MAX_RATE_LIMIT_WAIT = 310  # the Hub counts requests in windows of five minutes
_PASSING_STATUSES = (408, 500, 502, 503, 504)
_BROKEN_CONNECTION = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError, ConnectionError)
_XET_STATUS = re.compile(r"HTTP status (?:client|server) error \((\d{3})\b")
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubError(BuildCError):
    """`status` is the Hub's answer, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(HubError):
    """The Hub cannot be reached, or cannot answer for now. This says nothing about the repository."""


def ask(repo: str, request: Callable[[], T], *, writing: bool = False, retry: bool = True) -> T:
    """Make a request about `repo`, again if it failed for a passing reason."""
    token = get_token()
    if token and not re.fullmatch(r"[!-~]+", token):  # the HTTP library's complaint would quote it
        raise HubError(f"The Hugging Face token holds characters that no token has; {_LOG_IN} again.")
    pauses = list(PAUSES if retry else ())
    while True:
        try:
            return request()
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, RuntimeError) as error:
            cause = _network_cause(error)
            if isinstance(cause, OSError) and cause.errno:
                raise  # about the local disk
        wait = _wait(cause, pauses)
        failure = _explain(cause, repo, token, writing)
        if wait is None:
            raise failure  # outside the handler, so that no traceback carries the client's own words
        if wait > PAUSES[-1]:
            say(f"The Hub is limiting requests; waiting {wait:.0f} s.")
        time.sleep(wait)


def _network_cause(error: BaseException) -> BaseException:
    """The client wraps what went wrong in a ValueError or a RuntimeError here and there."""
    if status := _xet_status(error):
        response = httpx.Response(status, request=httpx.Request("GET", constants.ENDPOINT))
        return _XetRefusal(str(error), response=response)
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, httpx.HTTPError | OSError):
            return link
        link = link.__cause__
    return error


class _XetRefusal(errors.HfHubHTTPError):
    """Xet drops the server's own words."""


def _xet_status(error: BaseException) -> int | None:
    """Xet reports a refusal as a ConnectionError or RuntimeError, with the status only in its text."""
    if isinstance(error, httpx.HTTPError):
        return None
    if match := _XET_STATUS.search(str(error)):
        return int(match[1])
    return 401 if type(error).__name__ == "XetAuthenticationError" else None


def _wait(cause: BaseException, pauses: list[float]) -> float | None:
    """Take the next pause, if trying again could help."""
    if not pauses:
        return None
    if isinstance(cause, errors.HfHubHTTPError):
        status, headers = cause.response.status_code, cause.response.headers
        if status == 429 and not isinstance(cause, errors.EgressLimitError):
            limit, after = parse_ratelimit_headers(headers), headers.get("Retry-After", "")
            asked = int(after) if after.isdecimal() else limit.reset_in_seconds if limit else 0
            return max(pauses.pop(0), asked) if asked <= MAX_RATE_LIMIT_WAIT else None
        return pauses.pop(0) if status in _PASSING_STATUSES else None
    if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
        del pauses[1:]  # someone who is offline should hear so soon
    # The client reports a body of the wrong length as a bare OSError, and an error page as bad JSON.
    garbled = type(cause) is OSError or isinstance(cause, json.JSONDecodeError)
    return pauses.pop(0) if garbled or isinstance(cause, _BROKEN_CONNECTION) else None


def _explain(cause: BaseException, repo: str, token: str | None, writing: bool) -> HubError:
    if isinstance(cause, errors.OfflineModeIsEnabled):
        return UnavailableError("Cannot reach the Hub while offline: HF_HUB_OFFLINE is set.")
    if isinstance(cause, errors.HfHubHTTPError):
        status = cause.response.status_code
        kind = UnavailableError if status in (408, 429) or status >= 500 else HubError
        return kind(_refusal(cause, repo, token, writing), status)
    words = _quoted(str(cause), token)
    if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return UnavailableError(f"Cannot reach the Hub ({words}); you may be offline, or HF_ENDPOINT is wrong.")
    if isinstance(cause, _BROKEN_CONNECTION):
        return UnavailableError(f"The connection to the Hub keeps breaking ({words}); run this again to resume.")
    if _is_quota(words):
        return HubError(_over_quota(repo, words))
    return HubError(f"The exchange with the Hub about {repo} failed: {words}.")


def _refusal(error: errors.HfHubHTTPError, repo: str, token: str | None, writing: bool) -> str:
    status = error.response.status_code
    words = _quoted(error.server_message or error.response.reason_phrase, token)
    if isinstance(error, errors.GatedRepoError):
        login = "" if token else f", then {_LOG_IN}"
        return f"No access to {repo}: it is gated, so accept its terms on its Hub page{login}."
    if status in (402, 413, 507) or isinstance(error, errors.EgressLimitError):
        return _over_quota(repo, words)
    if status == 429:
        return f"The Hub is limiting requests ({words}); run this again later to resume."
    if _is_quota(words):
        return _over_quota(repo, words)
    if status == 401 and token:
        return f"The Hub does not accept your token; {_LOG_IN} again."
    if status == 401 and writing:
        return f"You are not logged in to the Hub; {_LOG_IN}."
    if status == 401:
        return f"There is no such repository as {repo}, or it is private and you are not logged in; {_LOG_IN}."
    if status == 403:
        need = "write" if writing else "read"
        or_else = ", or the account's storage is full" if writing and isinstance(error, _XetRefusal) else ""
        return f"No access to {repo}: your token has no permission to {need} there{or_else} ({words})."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"There is no such repository as {repo}, or it is private and your account has no access."
    if status >= 500:
        return f"The Hub keeps answering {status} ({words}); run this again later to resume."
    return f"The Hub refused a request about {repo} with {status} ({words})."


def _is_quota(words: str) -> bool:
    return bool(re.search("quota|storage limit", words, re.IGNORECASE))


def _over_quota(repo: str, words: str) -> str:
    return f"{repo} is over its quota on the Hub ({words}); make room or raise it, then run this again."


def _quoted(text: str, token: str | None) -> str:
    """Someone else's words as part of one line, without the token or terminal controls."""
    text = text.replace(token, "<token>") if token else text
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")
