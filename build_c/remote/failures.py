"""Failed requests to the Hub: retry the temporary failures, and explain the others in one line.

The major versions of the Hub's client use three different HTTP libraries, so this file names none of their classes.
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

RETRY_DELAYS = (0.5, 1, 2, 4, 8)  # in seconds
MAX_RATE_LIMIT_WAIT = 310  # the Hub counts requests in windows of five minutes
_NO_CONNECTION = re.compile("ConnectError|ConnectTimeout|ProxyError|NewConnectionError|NameResolutionError")
_QUOTA = re.compile("quota|storage limit|egress", re.IGNORECASE)
_XET_STATUS = re.compile(r"HTTP status (?:client|server) error \((?P<status>\d{3}) ?(?P<reason>[^)]*)")
_XET_AUTH_ERRORS = ("XetAuthenticationError", "XetAuthorizationError")
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubError(BuildCError):
    """A request to the Hub failed. `status` is the HTTP status, if there was a response."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class HubUnavailable(HubError):
    """The Hub cannot be reached, or is not working now. The repository itself may be fine."""


@dataclass(frozen=True)
class _Failure:
    """What we know of one failed request. With Xet, a failure may have a `status` but no `headers`."""

    cause: BaseException
    reason: str  # the server's or the client's message
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_over_quota(self) -> bool:
        text = self.headers.get("X-Error-Code", "")
        if self.status != 429:  # the message of a rate limit may also say "quota"
            text += self.reason
        return self.status in (402, 413, 507) or bool(_QUOTA.search(text))

    @property
    def is_unreachable(self) -> bool:
        return not self.status and bool(_NO_CONNECTION.search(repr(self.cause)))

    @property
    def is_temporary(self) -> bool:
        if self.is_over_quota:
            return False
        return self.status in (None, 408, 429) or self.status in range(500, 600)

    @property
    def retry_after(self) -> int:
        """The seconds that a rate limit tells us to wait."""
        if self.status != 429:
            return 0
        retry_after, rate_limit = self.headers.get("Retry-After", ""), self.headers.get("RateLimit", "")
        seconds = re.fullmatch(r"(\d+)", retry_after) or re.search(r"\bt=(\d+)", rate_limit)
        return int(seconds[1]) if seconds else 0


def with_retries(repo: str, request: Callable[[], T], *, writing: bool = False) -> T:
    """Call `request`, which is about `repo`. Retry after a temporary failure, and raise a `HubError` otherwise."""
    if constants.HF_HUB_OFFLINE:
        raise HubUnavailable("Cannot reach the Hub in offline mode: HF_HUB_OFFLINE is set.")
    token = get_token()
    if token and not re.fullmatch(r"[!-~]+", token):  # the HTTP library's error would print the token
        raise HubError(f"The Hugging Face token has invalid characters; {_LOG_IN} again.")
    delays = list(RETRY_DELAYS)
    while True:
        try:
            return request()
        except Exception as error:
            failure = _parse_failure(error, token)
            if isinstance(failure.cause, OSError) and isinstance(failure.cause.errno, int):
                raise  # an error of the local disk
        if failure.is_unreachable:
            del delays[1:]  # a user who is offline should not wait long
        if not delays or not failure.is_temporary or failure.retry_after > MAX_RATE_LIMIT_WAIT:
            # Raised outside `except`, so that the traceback omits the client's error, which may contain the token.
            raise _make_error(failure, repo, bool(token), writing)
        if failure.retry_after > RETRY_DELAYS[-1]:
            log.info(f"The Hub is limiting requests. Waiting {failure.retry_after} s.")
        time.sleep(max(delays.pop(0), failure.retry_after))


def _parse_failure(error: BaseException, token: str | None) -> _Failure:
    while type(error) in (ValueError, RuntimeError) and error.__cause__:  # the client wraps errors in these
        error = error.__cause__
    if (response := getattr(error, "response", None)) is not None:
        reason = getattr(error, "server_message", None) or responses.get(response.status_code, "")
        return _Failure(error, _sanitise(reason, token), response.status_code, response.headers)
    if match := _XET_STATUS.search(str(error)):
        return _Failure(error, match["reason"], int(match["status"]))
    return _Failure(error, _sanitise(str(error), token), 401 if type(error).__name__ in _XET_AUTH_ERRORS else None)


def _sanitise(text: str, token: str | None) -> str:
    """Make a foreign message safe to print: one short line, without the token or control characters."""
    if token:
        text = text.replace(token, "<token>")
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")


def _make_error(failure: _Failure, repo: str, logged_in: bool, writing: bool) -> HubError:
    reason, status = failure.reason, failure.status
    if failure.is_unreachable:
        return HubUnavailable(f"Cannot reach the Hub ({reason}). You may be offline, or HF_ENDPOINT may be wrong.")
    if failure.is_over_quota:
        return HubError(f"{repo} is over its quota on the Hub ({reason}). Make room or raise the quota, and try again.")
    if not failure.is_temporary:
        return HubError(_explain_refusal(failure, repo, logged_in, writing), status)
    if status is None:
        return HubUnavailable(f"The connection to the Hub keeps breaking ({reason}). Run this again to resume.")
    problem = "is limiting requests" if status == 429 else f"keeps returning status {status}"
    return HubUnavailable(f"The Hub {problem} ({reason}). Run this again later to resume.", status)


def _explain_refusal(failure: _Failure, repo: str, logged_in: bool, writing: bool) -> str:
    reason, status = failure.reason, failure.status
    if isinstance(failure.cause, errors.GatedRepoError):
        then_log_in = "" if logged_in else f", then {_LOG_IN}"
        return f"No access to {repo}: it is gated. Accept its terms on its Hub page{then_log_in}."
    if status == 401 and logged_in:
        return f"The Hub does not accept your token; {_LOG_IN} again."
    if status == 401 and writing:
        return f"You are not logged in to the Hub; {_LOG_IN}."
    if status == 401:
        return f"There is no repository {repo}, or it is private and you are not logged in; {_LOG_IN}."
    if status == 403:
        action = "write there, or the storage is full" if writing else "read there"
        return f"No access to {repo}: your token has no permission to {action} ({reason})."
    if isinstance(failure.cause, errors.RepositoryNotFoundError):
        return f"There is no repository {repo}, or it is private and your account has no access."
    return f"The Hub refused a request about {repo} with status {status} ({reason})."
