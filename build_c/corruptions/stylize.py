"""Style transfer with AdaIN (Huang and Belongie 2017), as in Stylized ImageNet. Torch is imported only to run it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import BuildCError, UsageError

if TYPE_CHECKING:
    from build_c.corruptions.stream import Rng

Pixels = NDArray[np.uint8]
Tensors = Mapping[str, Any]  # a state dict

MAX_PIXELS = 2048 * 2048
_MIN_SIDE = 9  # three poolings leave 2 pixels, the minimum for reflection padding


class Layer(NamedTuple):
    """A convolution with reflection padding. `number` is its key in the state dict, and `then` is "pool" or "up"."""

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
    def choose(self, rng: "Rng") -> Pixels:
        """Return a random painting."""


class Weights(Protocol):
    def tensors(self) -> tuple[Tensors, Tensors]:
        """Return the state dicts of the encoder and the decoder."""


def state_dict_shapes(layers: tuple[Layer, ...], channels: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor that a network needs, for an input with this number of channels."""
    found: dict[str, tuple[int, ...]] = {}
    for layer in layers:
        found[f"{layer.number}.weight"] = layer.channels, channels, layer.side, layer.side
        found[f"{layer.number}.bias"] = (channels := layer.channels,)
    return found


@contextmanager
def torch_on_one_thread() -> Iterator[Any]:
    """Import torch, and run it on one thread without gradients.

    With one thread, the result does not depend on the number of workers, and a forked worker cannot hang while it waits
    for its parent's threads.
    """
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


def stylize(image: Pixels, rng: "Rng", *, paintings: Paintings, weights: Weights) -> Pixels:
    """Repaint the image in the style of a random painting."""
    height, width, _ = image.shape
    if height * width > MAX_PIXELS:
        raise BuildCError(f"stylize takes up to {MAX_PIXELS:,} pixels, and an image has {width}×{height}.")
    content = np.pad(image, ((0, max(0, _MIN_SIDE - height)), (0, max(0, _MIN_SIDE - width)), (0, 0)), "edge")
    result = transfer(np.broadcast_to(content, (*content.shape[:2], 3)), paintings.choose(rng), *weights.tensors())
    result = np.ascontiguousarray(result[:height, :width])
    return result if image.shape[2] == 3 else np.array(Image.fromarray(result).convert("L"))[..., None]


def transfer(content: Pixels, style: Pixels, encoder: Tensors, decoder: Tensors) -> Pixels:
    """Give the content's features the mean and deviation of the style's, and decode them.

    The sides of the result are those of `content`, rounded up to a multiple of 8.
    """
    with torch_on_one_thread() as torch:
        features, style_features = (
            _run(torch, ENCODER, encoder, torch.from_numpy(np.array(image, np.float32) / 255).permute(2, 0, 1)[None])
            for image in (content, style)
        )
        mean, deviation = _mean_and_deviation(features)
        style_mean, style_deviation = _mean_and_deviation(style_features)
        result = _run(torch, DECODER, decoder, (features - mean) / deviation * style_deviation + style_mean)
        return np.asarray((result[0].permute(1, 2, 0).clamp(0, 1) * 255).numpy(), np.uint8)


def _mean_and_deviation(features: Any) -> tuple[Any, Any]:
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
