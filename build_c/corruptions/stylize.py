"""Style transfer by AdaIN (Huang and Belongie 2017), as in Stylized ImageNet. Torch is loaded only to run it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import BuildCError, UsageError

if TYPE_CHECKING:
    from build_c.corruptions.stream import Draws

Pixels = NDArray[np.uint8]
Tensors = Mapping[str, Any]  # a state dict

MAX_PIXELS = 2048 * 2048
_LEAST_SIDE = 9  # three poolings leave 2, the least that has a mirror edge


class Layer(NamedTuple):
    """A convolution with mirror edges, under `number` in its state dict. `then` pools or upsamples."""

    number: int
    channels: int
    then: str = ""
    side: int = 3
    relu: bool = True


ENCODER = (
    *(Layer(0, 3, side=1, relu=False), Layer(2, 64), Layer(5, 64, "pool"), Layer(9, 128), Layer(12, 128, "pool")),
    *(Layer(16, 256), Layer(19, 256), Layer(22, 256), Layer(25, 256, "pool"), Layer(29, 512)),
)
DECODER = (
    *(Layer(1, 256, "up"), Layer(5, 256), Layer(8, 256), Layer(11, 256), Layer(14, 128, "up"), Layer(18, 128)),
    *(Layer(21, 64, "up"), Layer(25, 64), Layer(28, 3, relu=False)),
)


class Paintings(Protocol):
    def draw(self, draws: "Draws") -> Pixels: ...


class Weights(Protocol):
    def tensors(self) -> tuple[Tensors, Tensors]:
        """The encoder's and the decoder's."""


def shapes(layers: tuple[Layer, ...], channels: int) -> dict[str, tuple[int, ...]]:
    """What a state dict must hold, for an input of so many channels."""
    found: dict[str, tuple[int, ...]] = {}
    for layer in layers:
        found[f"{layer.number}.weight"] = layer.channels, channels, layer.side, layer.side
        found[f"{layer.number}.bias"] = (channels := layer.channels,)
    return found


@contextmanager
def torch_on_one_thread() -> Iterator[Any]:
    """The number of workers then changes no sum, and a forked one never waits for its parent's threads."""
    try:
        import torch
    except ImportError:
        raise UsageError("stylize needs torch: install build-c with its [eval] extra.") from None
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield torch
    finally:
        torch.set_num_threads(threads)


def stylize(image: Pixels, draws: "Draws", nearest: bool, *, paintings: Paintings, weights: Weights) -> Pixels:
    height, width, _ = image.shape
    if height * width > MAX_PIXELS:
        raise BuildCError(f"stylize takes up to {MAX_PIXELS:,} pixels, and an image has {width}×{height}.")
    content = np.pad(image, ((0, max(0, _LEAST_SIDE - height)), (0, max(0, _LEAST_SIDE - width)), (0, 0)), "edge")
    result = transfer(np.broadcast_to(content, (*content.shape[:2], 3)), paintings.draw(draws), *weights.tensors())
    result = np.ascontiguousarray(result[:height, :width])
    return result if image.shape[2] == 3 else np.array(Image.fromarray(result).convert("L"))[..., None]


def transfer(content: Pixels, style: Pixels, encoder: Tensors, decoder: Tensors) -> Pixels:
    """The result's sides are the content's, rounded up to a multiple of 8."""
    with torch_on_one_thread() as torch:
        features, wanted = (
            _run(torch, ENCODER, encoder, torch.from_numpy(np.array(image, np.float32) / 255).permute(2, 0, 1)[None])
            for image in (content, style)
        )
        (mean, deviation), (wanted_mean, wanted_deviation) = _moments(features), _moments(wanted)
        result = _run(torch, DECODER, decoder, (features - mean) / deviation * wanted_deviation + wanted_mean)
        return np.asarray((result[0].permute(1, 2, 0).clamp(0, 1) * 255).numpy(), np.uint8)


def _moments(features: Any) -> tuple[Any, Any]:
    return features.mean((2, 3), keepdim=True), (features.var((2, 3), keepdim=True) + 1e-5).sqrt()


def _run(torch: Any, layers: tuple[Layer, ...], tensors: Tensors, values: Any) -> Any:
    functional = torch.nn.functional
    for layer in layers:
        values = functional.pad(values, [layer.side // 2] * 4, "reflect")
        values = functional.conv2d(values, tensors[f"{layer.number}.weight"], tensors[f"{layer.number}.bias"])
        if layer.relu:
            values = values.relu_()
        if layer.then == "pool":
            values = functional.max_pool2d(values, 2, ceil_mode=True)
        elif layer.then == "up":
            values = functional.interpolate(values, scale_factor=2, mode="nearest")
    return values
