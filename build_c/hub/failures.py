"""Which failures of the Hub's client are worth another try, and one sentence for each of the rest.

The client's major versions use three different HTTP libraries, so no class of theirs is named here.
"""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.client import responses
from typing import TypeVar

from huggingface_hub import constants, errors, get_token

from build_c.console import log
from build_c.errors import BuildCError

T = TypeVar("T")

PAUSES = (0.5, 1, 2, 4, 8)  # seconds before each further try
MAX_RATE_LIMIT_WAIT = 310  # the Hub counts requests in windows of five minutes
_NO_CONNECTION = re.compile("ConnectError|ConnectTimeout|ProxyError|NewConnectionError|NameResolutionError")
_QUOTA = re.compile("quota|storage limit|egress", re.IGNORECASE)
_XET_REFUSALS = ("XetAuthenticationError", "XetAuthorizationError")
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubError(BuildCError):
    """`status` is the Hub's answer, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(HubError):
    """The Hub cannot be reached, or cannot answer for now. This says nothing about the repository."""


@dataclass(frozen=True)
class _Failure:
    """`words` are the server's or the client's own. Under Xet, a refusal has a `status` but no `headers`."""

    cause: BaseException
    words: str
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_over_quota(self) -> bool:
        said = self.headers.get("X-Error-Code", "")
        if self.status != 429:  # a rate limit may call itself a quota too
            said += self.words
        return self.status in (402, 413, 507) or bool(_QUOTA.search(said))

    @property
    def is_unreachable(self) -> bool:
        return not self.status and bool(_NO_CONNECTION.search(repr(self.cause)))


def ask(repo: str, request: Callable[[], T], *, writing: bool = False) -> T:
    """Make a request about `repo`, again if it failed for a passing reason."""
    if constants.HF_HUB_OFFLINE:
        raise UnavailableError("Cannot reach the Hub while offline: HF_HUB_OFFLINE is set.")
    token = get_token()
    if token and not re.fullmatch(r"[!-~]+", token):  # the HTTP library's complaint would quote it
        raise HubError(f"The Hugging Face token holds characters that no token has; {_LOG_IN} again.")
    pauses = list(PAUSES)
    while True:
        try:
            return request()
        except Exception as error:
            failure = _failure(error, token)
            if isinstance(failure.cause, OSError) and isinstance(failure.cause.errno, int):
                raise  # about the local disk
        if failure.is_unreachable:
            del pauses[1:]  # someone who is offline should hear so soon
        asked = _pause_asked_for(failure)
        if not pauses or not _may_pass(failure) or asked > MAX_RATE_LIMIT_WAIT:
            raise _explained(failure, repo, token, writing)  # here, so that no traceback carries the client's words
        if asked > PAUSES[-1]:
            log.info(f"The Hub is limiting requests; waiting {asked} s.")
        time.sleep(max(pauses.pop(0), asked))


def _failure(error: BaseException, token: str | None) -> _Failure:
    while type(error) in (ValueError, RuntimeError) and error.__cause__:  # the client's wrappers
        error = error.__cause__
    if (response := getattr(error, "response", None)) is not None:
        words = getattr(error, "server_message", None) or responses.get(response.status_code, "")
        return _Failure(error, _quoted(words, token), response.status_code, response.headers)
    if in_text := re.search(r"HTTP status (?:client|server) error \((\d{3}) ?([^)]*)", str(error)):  # Xet's way
        return _Failure(error, in_text[2], int(in_text[1]))
    return _Failure(error, _quoted(str(error), token), 401 if type(error).__name__ in _XET_REFUSALS else None)


def _may_pass(failure: _Failure) -> bool:
    if failure.is_over_quota:
        return False
    return failure.status in (None, 408, 429) or failure.status in range(500, 600)


def _pause_asked_for(failure: _Failure) -> int:
    if failure.status != 429:
        return 0
    after, limit = failure.headers.get("Retry-After", ""), failure.headers.get("RateLimit", "")
    seconds = re.fullmatch(r"(\d+)", after) or re.search(r"\bt=(\d+)", limit)
    return int(seconds[1]) if seconds else 0


def _explained(failure: _Failure, repo: str, token: str | None, writing: bool) -> HubError:
    words, status = failure.words, failure.status
    if failure.is_unreachable:
        return UnavailableError(f"Cannot reach the Hub ({words}); you may be offline, or HF_ENDPOINT is wrong.")
    if failure.is_over_quota:
        return HubError(f"{repo} is over its quota on the Hub ({words}); make room or raise it, then run this again.")
    if not _may_pass(failure):
        return HubError(_refusal(failure, repo, token, writing), status)
    if status is None:
        return UnavailableError(f"The connection to the Hub keeps breaking ({words}); run this again to resume.")
    trouble = "is limiting requests" if status == 429 else f"keeps answering {status}"
    return UnavailableError(f"The Hub {trouble} ({words}); run this again later to resume.", status)


def _refusal(failure: _Failure, repo: str, token: str | None, writing: bool) -> str:
    words, status = failure.words, failure.status
    if isinstance(failure.cause, errors.GatedRepoError):
        login = "" if token else f", then {_LOG_IN}"
        return f"No access to {repo}: it is gated, so accept its terms on its Hub page{login}."
    if status == 401 and token:
        return f"The Hub does not accept your token; {_LOG_IN} again."
    if status == 401 and writing:
        return f"You are not logged in to the Hub; {_LOG_IN}."
    if status == 401:
        return f"There is no such repository as {repo}, or it is private and you are not logged in; {_LOG_IN}."
    if status == 403:
        denied = "write there, or the storage is full" if writing else "read there"
        return f"No access to {repo}: your token has no permission to {denied} ({words})."
    if isinstance(failure.cause, errors.RepositoryNotFoundError):
        return f"There is no such repository as {repo}, or it is private and your account has no access."
    return f"The Hub refused a request about {repo} with {status} ({words})."


def _quoted(text: str, token: str | None) -> str:
    """Someone else's words as part of one line, without the token or terminal controls."""
    text = text.replace(token, "<token>") if token else text
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")
