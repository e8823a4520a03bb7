"""A model that costs nothing, so that `evaluation.py` measures build-c itself. It writes `use.json` at exit."""

import atexit
import json
import os
import time
from pathlib import Path

calls = []  # the time of each, the processor time until then, and its images


def model(batch):
    """Some pixels serve as the scores: of MNIST's 10 classes if the images are grey, and else of ImageNet's 1,000."""
    calls.append((time.perf_counter(), time.process_time(), len(batch)))
    classes = 10 if batch.shape[-1] == 1 else 1000
    return batch.reshape(len(batch), -1)[:, :classes]


@atexit.register
def write_use():
    times = os.times()
    use = {
        "seconds_an_image": (calls[-1][0] - calls[0][0]) / sum(images for *_, images in calls[1:]),
        "main_seconds": time.process_time() - calls[0][1],
        "worker_seconds": times.children_user + times.children_system,
    }
    Path("use.json").write_text(json.dumps(use))
