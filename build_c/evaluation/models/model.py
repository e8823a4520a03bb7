"""A model of any kind, as an evaluation sees it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.errors import BuildCError

Batch = NDArray[np.uint8]  # images × height × width × channels


@dataclass(frozen=True)
class Placement:
    """Where and how a network runs. Empty values leave the choice to it."""

    device: str = ""
    precision: str = ""


@dataclass(frozen=True)
class Network:
    """The differentiable part of a model: `forward` takes what `images` makes, floats in [0, 1], N×C×H×W."""

    images: Callable[[Batch], Any]
    forward: Callable[[Any], Any]


@dataclass(frozen=True)
class Model:
    """`weights` is a digest of a network's parameters; a function has none. It `has_learnt` if they have changed.

    `class_names` are by output index, where the model has any. They are `loosely_named` if other words for the same
    classes are no fault. A zero-shot model has none, and must first `learn_classes` from the prompts for each.
    `mask_values` and `unlabelled` are what a segmenter's own configuration says of the masks that it was trained on.
    """

    name: str
    weights: str
    run: Callable[[Batch], Any]
    network: Network | None = None
    reset: Callable[[], None] | None = None
    precision: str = ""
    doubts: Sequence[str] = ()
    class_names: Mapping[int, str] = field(default_factory=dict)
    loosely_named: bool = False
    learn_classes: Callable[[Sequence[Sequence[str]]], None] | None = None
    mask_values: str = ""
    unlabelled: tuple[int, ...] = ()
    has_learnt: Callable[[], bool] = lambda: False

    def working_on(self, batch: Batch) -> AbstractContextManager[None]:
        return failing_as(f"{self.name} failed on a batch of shape {batch.shape}")


@contextmanager
def failing_as(what: str, kind: type[BuildCError] = BuildCError) -> Iterator[None]:
    """Around other people's code, which may raise anything, or exit."""
    try:
        yield
    except (BuildCError, MemoryError):
        raise
    except SystemExit as error:
        raise kind(f"{what}: it called exit({error.code!r}).") from error
    except Exception as error:
        raise kind(f"{what}: {type(error).__name__}: {' '.join(str(error).split())[:300]}") from error
