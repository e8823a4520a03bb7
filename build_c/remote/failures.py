"""Failed requests to a store: retry the temporary failures, wait out rate limits, and explain the rest in one line."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from build_c.console import log
from build_c.errors import BuildCError

T = TypeVar("T")

RETRY_DELAYS = (0.5, 1, 2, 4, 8, 16, 32)  # in seconds
_LONGEST_GUESSED_WAIT = 300
_MAX_RATE_LIMIT_WAIT = 2 * 3600  # for one request; the Hub counts commits by the hour
# The clients use five HTTP libraries between them, so this file names none of their classes.
_NO_CONNECTION = re.compile("Connect(or\\w*|ion)?Error|ConnectTimeout|ProxyError|NameResolutionError")
_QUOTA = re.compile("quota|storage ?(limit|full)|egress", re.IGNORECASE)


class RemoteError(BuildCError):
    """A request to a store failed. `status` is the HTTP status, if there was a response."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(RemoteError):
    """The store cannot be reached, or is not working now. The dataset itself may be fine."""


@dataclass(frozen=True)
class Failure:
    """What we know of one failed request."""

    cause: BaseException
    reason: str  # the server's or the client's message
    status: int | None = None
    code: str = ""  # the server's name for the error
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_over_quota(self) -> bool:
        # The message of a rate limit may also say "quota".
        return self.status in (402, 507) or bool(_QUOTA.search(self.code + ("" if self.status == 429 else self.reason)))

    @property
    def is_rate_limit(self) -> bool:
        return (self.status == 429 or self.code == "SlowDown") and not self.is_over_quota

    @property
    def is_unreachable(self) -> bool:
        return not self.status and bool(_NO_CONNECTION.search(repr(self.cause)))

    @property
    def is_temporary(self) -> bool:
        """A 409 means that another write is in progress, perhaps our own that timed out."""
        return not self.is_over_quota and (self.status in (None, 408, 409, 429) or self.status in range(500, 600))

    @property
    def retry_after(self) -> int:
        """The seconds that a rate limit tells us to wait, or 0."""
        retry_after, rate_limit = self.headers.get("retry-after", ""), self.headers.get("ratelimit", "")
        seconds = re.fullmatch(r"(\d+)", retry_after) or re.search(r"\br=0;\s*t=(\d+)", rate_limit)
        return int(seconds[1]) if seconds else 0


class Requests(ABC):
    """Sends the requests to one store. A subclass knows the errors of its client."""

    service: str  # what answers them, for messages
    advice_if_offline: str

    def __init__(self, name: str) -> None:
        self.name = name
        self.waits = True  # whether a failure is worth waiting for
        self._was_reached = False

    @abstractmethod
    def parse(self, error: BaseException) -> Failure:
        """Describe an error of the client."""

    @abstractmethod
    def explain(self, failure: Failure, *, writing: bool) -> str | None:
        """Return the message for a refusal that the user can mend, or None."""

    def send(self, request: Callable[[], T], *, writing: bool = False) -> T:
        """Call `request`. Retry after a temporary failure, and raise a `RemoteError` otherwise."""
        delays, waited = list(RETRY_DELAYS), 0
        while True:
            try:
                result = request()
                self._was_reached = True
                return result
            except BuildCError:
                raise
            except Exception as error:
                failure = self.parse(error)
                if isinstance(failure.cause, OSError) and failure.cause.errno and not _is_network(failure):
                    raise  # an error of the local disk
            if not self.waits or (failure.is_unreachable and not self._was_reached):
                del delays[1:]  # a user who is offline should not wait long
            wait = failure.retry_after or min(max(1, waited), _LONGEST_GUESSED_WAIT)
            if failure.is_rate_limit and self.waits and waited + wait <= _MAX_RATE_LIMIT_WAIT:
                log.info(f"There is a rate limit on {self.name} ({failure.reason}). Waiting {wait} s.")
                time.sleep(wait)
                waited += wait
            elif failure.is_temporary and not failure.is_rate_limit and delays:
                time.sleep(delays.pop(0))
            else:  # outside `except`, so that the traceback omits the client's error, which may contain a secret
                raise self._error(failure, writing)

    def _error(self, failure: Failure, writing: bool) -> RemoteError:
        name, reason, status = self.name, failure.reason, failure.status
        if failure.is_unreachable:
            return Unavailable(
                f"Cannot reach {self.service} ({reason}). You may be offline, or {self.advice_if_offline}."
            )
        if failure.is_over_quota:
            return RemoteError(f"{name} is full or over its quota ({reason}). Make room, and run this again to resume.")
        if not failure.is_temporary:
            refusal = f"A request about {name} was refused with status {status} ({reason})."
            return RemoteError(self.explain(failure, writing=writing) or refusal, status)
        if status is None:
            return Unavailable(f"The connection to {self.service} keeps breaking ({reason}). Run this again to resume.")
        problem = "has a rate limit" if failure.is_rate_limit else f"keeps returning status {status}"
        hint = " It may be full." if writing and status == 500 else ""  # SeaweedFS says no more than that
        return Unavailable(f"{name} {problem} ({reason}).{hint} Run this again later to resume.", status)


def _is_network(failure: Failure) -> bool:
    library = type(failure.cause).__module__
    return bool(failure.status) or library != "builtins" or isinstance(failure.cause, ConnectionError | TimeoutError)


def one_line(text: str) -> str:
    """Make a foreign message safe to print: one short line, without control characters."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")
