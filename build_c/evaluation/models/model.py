"""A model of any kind, as an evaluation sees it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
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
    """`weights` is a digest of a network's parameters; of a function only the name is known.

    `class_names` are by output index, where the model has any. They are `loosely_named` if other words for the same
    classes are no fault. `first_label` is the mask value that a segmenter's first class stands for.
    """

    name: str
    weights: str
    run: Callable[[Batch], Any]
    network: Network | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    loosely_named: bool = False
    first_label: int = 0

    @contextmanager
    def working_on(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        except (BuildCError, MemoryError):
            raise
        except Exception as error:
            raise BuildCError(f"{self.name} failed on a batch of shape {batch.shape}: {one_line(error)}") from error


def as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a torch tensor, perhaps on a GPU or in bfloat16
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()
    return np.asarray(values)


def one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
