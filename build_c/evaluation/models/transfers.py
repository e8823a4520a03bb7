"""Batches to a device and answers back. On a CUDA device neither waits, so that the device is never idle."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.evaluation.models.model import Batch, failing_as


def uploader(device: Any) -> Callable[[Batch], Any]:
    import torch

    if device.type != "cuda":
        return lambda batch: torch.from_numpy(batch).to(device)
    copying = torch.cuda.Stream(device)  # beside the stream that is still working on the batch before

    def upload(batch: Batch) -> Any:
        staged = torch.empty(batch.shape, dtype=torch.uint8, pin_memory=True)  # torch reuses it once it is copied
        staged.numpy()[:] = batch
        with torch.cuda.stream(copying):
            pixels = staged.to(device, non_blocking=True)
        working = torch.cuda.current_stream(device)
        working.wait_stream(copying)
        pixels.record_stream(working)
        return pixels

    return upload


def fetch(values: Any) -> Callable[[], NDArray[Any]]:
    """Begin to copy an array or a tensor, which the model may then overwrite. The result waits for the copy."""
    if not is_tensor(values):
        copy = np.array(values)
        return lambda: copy
    if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16
        values = values.float()
    on_host = values.detach().to("cpu", non_blocking=values.is_cuda, copy=True)
    if not values.is_cuda:
        return lambda: on_host.numpy()
    import torch

    copied = torch.cuda.Event(blocking=True)  # waiting then leaves the core to the workers
    copied.record(torch.cuda.current_stream(values.device))

    def wait() -> Any:
        with failing_as("The model failed on its device"):
            copied.synchronize()
        return on_host.numpy()

    return wait


def is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")
