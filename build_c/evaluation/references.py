"""Reference batches: a few batches with their raw outputs. A rerun repeats them to show that its model is the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from build_c.evaluation.tasks.rounding import device_tolerance, distance
from build_c.evaluation.tasks.task import Task
from build_c.manifests.layouts import StoredSample

_SAMPLES, _NUMBERS = 8, 1024  # how much of a batch's raw outputs is kept


def with_raw_outputs(task: Task, rows: pa.Table, outputs: Any) -> pa.Table:
    """Add to a batch's rows its first raw outputs, and the tolerance of the device that gave them."""
    raw = list(task.raw_outputs(outputs).reshape(len(rows), -1)[:_SAMPLES, :_NUMBERS].astype(np.float32))
    rows = rows.append_column("raw", pa.array(raw + [None] * (len(rows) - len(raw)), pa.list_(pa.float32())))
    return rows.append_column("tolerance", pa.repeat(device_tolerance(), len(rows)))


def repeats(task: Task, earlier: pa.Table, samples: Sequence[StoredSample], outputs: Any) -> bool:
    """Return whether these outputs give the `earlier` rows, and their raw outputs if they have any."""
    if not task.matches(earlier, samples, outputs):
        return False
    if "raw" not in earlier.column_names or not (old := earlier["raw"].drop_null().to_pylist()):
        return True
    new = task.raw_outputs(outputs).reshape(len(samples), -1)[: len(old), :_NUMBERS]
    tolerance = max(task.tolerance(np.append(old, new)), earlier["tolerance"][0].as_py())
    return distance(np.array(old), new) <= tolerance
