"""ResNet-50 under `eval --suite`, beside the same model on a tensor that is already on the GPU.

Usage: gpu.py PHOTOGRAPHS [--images N] [--turns N] [--batch-size N] [--precision P]
"""

import argparse
import statistics
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import timm
import torch
from measuring import linked_source, photographs, print_table
from turns import in_turns, ratio

import build_c


class ResNet(torch.nn.Module):
    """It notes the time of each call. Its weights are random, which takes no download and the same time."""

    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model("resnet50").to(memory_format=torch.channels_last)
        self.calls: list[tuple[float, int]] = []

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        self.calls.append((time.perf_counter(), len(images)))
        return self.network(((images - 0.45) / 0.225).contiguous(memory_format=torch.channels_last))


def resident(model: ResNet, batch_size: int, precision: str | None) -> float:
    """Seconds an image."""
    images, batches = torch.rand(batch_size, 3, 224, 224, device="cuda"), 10_000 // batch_size
    with torch.no_grad(), torch.autocast("cuda", getattr(torch, precision)) if precision else nullcontext():
        model(images).cpu()
        started = time.perf_counter()
        for _ in range(batches):
            model(images)
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / (batches * batch_size)


def evaluated(model: ResNet, source: Path, batch_size: int, precision: str | None) -> float:
    """Seconds an image, from the first batch to the last."""
    model.calls.clear()
    build_c.evaluate(
        model, suite="imagenet", source=source, corruptions="benchmark", batch_size=batch_size, precision=precision
    )
    calls = model.calls[:-2]  # the last two only check that the model is frozen
    return (calls[-1][0] - calls[0][0]) / sum(images for _, images in calls[:-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=photographs)
    parser.add_argument("--images", type=int, default=1024)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--precision")
    options = parser.parse_args()
    model, how = ResNet().cuda().eval(), (options.batch_size, options.precision)
    with tempfile.TemporaryDirectory() as name:
        source = linked_source(options.photographs, options.images, Path(name))
        sides = {"resident": lambda _: resident(model, *how), "eval": lambda _: evaluated(model, source, *how)}
        seconds = in_turns(sides, options.turns)
    rates = [f"{1 / statistics.median(each):,.0f}" for each in seconds.values()]
    print_table(
        [torch.cuda.get_device_name(), "images/s on the device", "under eval --suite", "ratio"],
        [[f"{options.precision or 'float32'}, batch {options.batch_size}", *rates, ratio(*seconds.values())]],
    )


if __name__ == "__main__":
    main()
