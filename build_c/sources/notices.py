"""How a reader speaks up: about what it passes over, and about what it will not guess."""

from collections.abc import Sequence

from build_c.console import say
from build_c.errors import UsageError, some_of


class ReadsOtherwise(UsageError):
    """A source that the first release took without asking. `before` says for what, in case it is being rebuilt."""

    def __init__(self, message: str, before: str = "") -> None:
        super().__init__(message)
        self.before = before


def passing_over(names: Sequence[str], what: str) -> None:
    if names:
        say(f"Passing over {len(names):,} {what}: {some_of(names)}.")
