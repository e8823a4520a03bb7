"""The errors of the Hub's client, and what a user can do about them."""

import re
from collections.abc import Callable
from http.client import responses
from typing import TypeVar

from huggingface_hub import constants, errors, get_token

from build_c.remote.failures import Failure, RemoteError, Requests, Unavailable, one_line

T = TypeVar("T")

_XET_STATUS = re.compile(r"HTTP status (?:client|server) error \((?P<status>\d{3}) ?(?P<reason>[^)]*)")
_XET_AUTH_ERRORS = ("XetAuthenticationError", "XetAuthorizationError")
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubRequests(Requests):
    service = "the Hub"
    advice_if_offline = "HF_ENDPOINT may be wrong"

    def send(self, request: Callable[[], T], *, writing: bool = False) -> T:
        if constants.HF_HUB_OFFLINE:
            raise Unavailable("Cannot reach the Hub in offline mode: HF_HUB_OFFLINE is set.")
        if not re.fullmatch(r"[!-~]*", get_token() or ""):  # the HTTP library's error would print the token
            raise RemoteError(f"The Hugging Face token has invalid characters; {_LOG_IN} again.")
        return super().send(request, writing=writing)

    def parse(self, error: BaseException) -> Failure:
        while type(error) in (ValueError, RuntimeError) and error.__cause__:  # the client wraps errors in these
            error = error.__cause__
        if (response := getattr(error, "response", None)) is not None:
            status, headers = response.status_code, response.headers
            reason = getattr(error, "server_message", None) or responses.get(status, "")
            if type(error) is errors.RepositoryNotFoundError and not get_token():
                status = 404  # the Hub says 401, since the repository may be private
            return Failure(error, _without_token(reason), status, headers.get("X-Error-Code", ""), headers)
        if match := _XET_STATUS.search(str(error)):
            return Failure(error, match["reason"], int(match["status"]))
        return Failure(error, _without_token(str(error)), 401 if type(error).__name__ in _XET_AUTH_ERRORS else None)

    def explain(self, failure: Failure, *, writing: bool) -> str | None:
        repo, status, logged_in = self.name, failure.status, bool(get_token())
        if isinstance(failure.cause, errors.GatedRepoError):
            then_log_in = "" if logged_in else f", then {_LOG_IN}"
            return f"No access to {repo}: it is gated. Accept its terms on its Hub page{then_log_in}."
        if status == 401 and logged_in:
            return f"The Hub does not accept your token, which may have expired; {_LOG_IN} again."
        if status == 401 or (status == 404 and writing and not logged_in):
            return f"You are not logged in to the Hub; {_LOG_IN}."
        if status == 403:
            action = "write there, or the storage is full" if writing else "read there"
            return f"No access to {repo}: your token has no permission to {action} ({failure.reason})."
        if isinstance(failure.cause, errors.RepositoryNotFoundError):
            cause = "your account has no access" if logged_in else f"you are not logged in; {_LOG_IN}"
            return f"There is no repository {repo}, or it is private and {cause}."
        return None


def _without_token(text: str) -> str:
    token = get_token()
    return one_line(text.replace(token, "<token>") if token else text)
