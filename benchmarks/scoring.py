"""`score --report` on five models' predictions for all of ImageNet-C, against reading those predictions.

    python benchmarks/scoring.py [--samples 50000] [--turns 3]

The predictions are drawn at random, with about a ResNet-50's errors. Each side is a whole process.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from measuring import ONE_THREAD, print_table
from turns import in_turns, ratio

from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.selection import select_variants
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import compute_metrics
from build_c.scores.predictions import FileSummary, Fingerprint, PredictionStore
from build_c.scores.results import Results, write_results
from build_c.scores.tasks import CALIBRATION_COLUMNS, CLASSIFICATION, TOP, ClassTarget, classification_rows
from build_c.variants import CLEAN, Variant

MODELS, CLASSES = 5, 1000
VARIANTS = select_variants(IMAGENET, "benchmark", None)
METADATA = RunMetadata(
    dataset="imagenet-c",
    suite="imagenet",
    recipe="imagenet",
    storage="jpeg",
    source="whole",
    classes="all",
    digest="sha256:0",
)
READ = """
import sys, pathlib, pyarrow.parquet as pq
for path in pathlib.Path(sys.argv[1]).glob("*.predictions/*.parquet"):
    pq.ParquetFile(path).read()
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float


def predictions(samples: pa.Table, variant: Variant, rng: np.random.Generator) -> pa.Table:
    """`samples` has the keys and labels. Its `prediction` is each one's label."""
    count = len(samples)
    rankings = rng.integers(CLASSES, size=(count, TOP), dtype=np.int32)
    correct = rng.random(count) > 0.24 + 0.12 * variant.severity
    rankings[correct, 0] = np.asarray(samples["prediction"])[correct]
    confidence = rng.random(count, np.float32)
    stated = np.where(correct, confidence, (1 - confidence) * rng.random(count, np.float32)) + np.float32(1e-9)
    frames = pa.FixedSizeListArray.from_arrays(pa.FixedSizeListArray.from_arrays(rankings.ravel(), TOP), 1)
    columns = dict(zip(samples.column_names, samples.columns, strict=True)) | {
        "corruption": pa.repeat(variant.corruption, count),
        "severity": pa.repeat(variant.severity, count),
        "prediction": rankings[:, 0],
        "top5": frames,
        **dict(zip(CALIBRATION_COLUMNS, (confidence, -np.log(stated), 1 - 2 * stated + confidence**2), strict=True)),
    }
    return pa.table(columns).cast(samples.schema)


def write_models(folder: Path, count: int) -> list[Path]:
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=count, dtype=np.int32)
    keys = [f"n{label:08}/ILSVRC2012_val_{n:08}" for label, n in zip(labels, rng.permutation(count), strict=True)]
    targets = [ClassTarget([label]) for label in labels.tolist()]
    samples = classification_rows(CLEAN, keys, targets, labels[:, None, None])
    paths = [folder / f"model{number}.csv" for number in range(MODELS)]
    for path in paths:
        results, store = Results(replace(METADATA, model=path.stem), samples=count), PredictionStore.beside(path)
        for variant in VARIANTS:
            table = predictions(samples, variant, rng)
            store.write(
                variant,
                table,
                Fingerprint(path.stem, "", METADATA.digest, METADATA.classes),
                FileSummary(outputs="logits"),
            )
            results.values[variant] = compute_metrics(CLASSIFICATION, variant, table, METADATA)
        write_results(path, results)
    return paths


def timed(*arguments: str) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], env=ONE_THREAD, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[:3]} failed.")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1000)  # Linux counts kilobytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=50_000, help="in each variant")
    parser.add_argument("--turns", type=int, default=3, help="at least 2")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = write_models(Path(scratch), options.samples)
        score = ["-m", "build_c", "score", *map(str, files), "--report", f"{scratch}/report.html"]
        runs = in_turns({"read": lambda _: timed("-c", READ, scratch), "score": lambda _: timed(*score)}, options.turns)
    read, scored = ([run.seconds for run in runs[side]] for side in ("read", "score"))
    print_table(
        [f"{MODELS} models × {len(VARIANTS)} variants × {options.samples:,} samples", "measured", "limit"],
        [
            ["reading the predictions", f"{statistics.median(read):.1f} s", ""],
            ["`score --report`", f"{statistics.median(scored):.1f} s", ""],
            ["the second over the first", ratio(scored, read), "3×"],
            ["its peak memory", f"{max(run.megabytes for run in runs['score']):.0f} MB", "1,000 MB"],
        ],
    )


if __name__ == "__main__":
    main()
