"""Results files as `eval` writes them, made without a model or images."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import compute_metrics
from build_c.scores.predictions import FileSummary, Fingerprint, PredictionStore
from build_c.scores.results import Results, Step, variant_of, write_results
from build_c.scores.tasks import BATCH, CALIBRATION_COLUMNS, CLASSIFICATION, TOP, ClassTarget, classification_rows
from build_c.variants import Variant
from tests.catalogue import BENCHMARK
from tests.support import run

BUILD = {"model": "net", "dataset": "inc", "suite": "imagenet", "recipe": "imagenet", "storage": "jpeg"}
BUILD |= {"source": "whole", "classes": "all", "digest": "sha256:ab12"}
SEQUENCE = {"protocol": "continual", "rounds": 1, "batch_size": 4, "sequence_digest": "5e9"}


def refusal(*args):
    """Run a command that must stop as a wrong call, and return its message."""
    return run(*args, status=2).err


def variant(name):
    return Variant(name[:-2], int(name[-1]))


def benchmark(corrupted=0.4, clean=0.8):
    values = {f"{name}/{severity}": corrupted for name in BENCHMARK for severity in range(1, 6)}
    return values if clean is None else {"clean/0": clean} | values


def steps(names, rounds=1):
    return [Step(variant(name), index // len(names) + 1, index) for index, name in enumerate(names * rounds)]


def _key(name):
    return name if isinstance(name, Step) else variant(name)


def record(name, values, metric="accuracy", samples=4, warnings=(), **metadata):
    """Write results without predictions. `values` maps `fog/3`, or a `Step`, to a fraction."""
    rows = {_key(key): {metric: value} for key, value in values.items()}
    write_results(Path(name), Results(RunMetadata(**BUILD | metadata), rows, samples, list(warnings)))
    return name


def logits_for(predictions, classes=10):
    return 3 * np.eye(classes)[predictions]


def predicted(name, logits, labels, *, keys=None, calibrated=True, batches=None, **metadata):
    """Write results with their predictions. `logits` maps `fog/3`, or a `Step`, to an array of samples × classes.

    `batches` gives each step's batch numbers, if the steps do not have batches of their own.
    """
    metadata, store = RunMetadata(**BUILD | metadata), PredictionStore.beside(Path(name))
    results, fingerprint = (
        Results(metadata, samples=len(labels)),
        Fingerprint(metadata.model, "", metadata.digest, "all"),
    )
    keys = keys or [f"{index:05}" for index in range(len(labels))]
    targets = [ClassTarget([int(label)]) for label in labels]
    for key, outputs in zip(map(_key, logits), logits.values(), strict=True):
        rankings = np.argsort(-outputs, axis=1, kind="stable")[:, None, :TOP].astype(np.int32)
        table = classification_rows(variant_of(key), keys, targets, rankings)
        stored = table.drop_columns(CALIBRATION_COLUMNS)
        if calibrated:
            stated, true = softmax(outputs, axis=1), np.eye(outputs.shape[1], dtype=bool)[labels]
            with np.errstate(divide="ignore"):
                columns = stated.max(axis=1), -np.log(stated[true]), ((stated - true) ** 2).sum(axis=1)
            for column, values in zip(CALIBRATION_COLUMNS, columns, strict=True):
                stored = stored.append_column(column, pa.array(values, pa.float32()))
        if isinstance(key, Step):
            own = np.arange(len(labels)) // metadata.batch_size
            numbers = batches[key] if batches else own + key.index * (own[-1] + 1)
            stored = stored.append_column(BATCH, pa.array(numbers, BATCH.type))
        store.write(key, stored, fingerprint, FileSummary(outputs="logits" if calibrated else ""))
        results.values[key] = compute_metrics(CLASSIFICATION, variant_of(key), table, metadata)
    write_results(Path(name), results)
    return name


def score_json(*args):
    return run("score", *args, "--json").json


def printed(*args):
    return run("score", *args).out
