"""Results files as `eval` writes them, with no model and no images."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from build_c.scores.metrics import ACCURACY
from build_c.scores.metrics.rankings import CALIBRATION, TOP, Truth, predictions_table
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import BATCH, PredictionStore, Stamp
from build_c.scores.records.results import Results, Step, variant_of
from build_c.scores.records.results_file import write_results
from build_c.variants import Variant
from tests.catalogue import BENCHMARK

BUILD = {"model": "net", "dataset": "inc", "suite": "imagenet", "recipe": "imagenet", "storage": "jpeg"}
BUILD |= {"source": "whole", "classes": "all", "digest": "sha256:ab12"}
SEQUENCE = {"protocol": "continual", "rounds": 1, "batch_size": 4, "sequence_digest": "5e9"}


def variant(name):
    return Variant(name[:-2], int(name[-1]))


def benchmark(corrupted=0.4, clean=0.8):
    figures = {f"{name}/{level}": corrupted for name in BENCHMARK for level in range(1, 6)}
    return figures if clean is None else {"clean/0": clean} | figures


def record(name, figures, measure="accuracy", samples=4, doubts=(), **origin):
    """`figures` maps `fog/3` to a fraction."""
    measures = {variant(key): {measure: np.array([value])} for key, value in figures.items()}
    write_results(Path(name), Results(Origin(**BUILD | origin), measures, samples, doubts=list(doubts)))
    return name


def steps(names, rounds=1):
    return [Step(variant(name), index // len(names) + 1, index) for index, name in enumerate(names * rounds)]


def answering(answers, classes=10):
    """Logits that give these answers."""
    return 3 * np.eye(classes)[answers]


def predicted(name, logits, labels, *, keys=None, calibrated=True, batches=None, **origin):
    """Results with their predictions. `logits` maps `fog/3`, or a `Step`, to an array of samples × classes.

    `batches` gives a step's batch numbers, where it does not have batches of its own.
    """
    results, store = Results(Origin(**BUILD | origin), samples=len(labels)), PredictionStore.beside(Path(name))
    stamp = Stamp(results.origin.model, "", results.origin.digest, "all", outputs="logits" if calibrated else "")
    keys, truths = keys or [f"{index:05}" for index in range(len(labels))], [Truth([int(each)]) for each in labels]
    for key, scores in logits.items():
        row = key if isinstance(key, Step) else variant(key)
        ranks = np.argsort(-scores, axis=1, kind="stable")[:, None, :TOP].astype(np.int32)
        table = predictions_table(variant_of(row), keys, truths, ranks).drop_columns(CALIBRATION)
        if calibrated:
            stated, true = softmax(scores, axis=1), np.eye(scores.shape[1], dtype=bool)[labels]
            with np.errstate(divide="ignore"):
                columns = stated.max(axis=1), -np.log(stated[true]), ((stated - true) ** 2).sum(axis=1)
            for column, values in zip(CALIBRATION, columns, strict=True):
                table = table.append_column(column, pa.array(values, pa.float32()))
        if isinstance(row, Step):
            own = np.arange(len(labels)) // results.origin.batch_size
            numbers = batches[row] if batches else own + row.index * (own[-1] + 1)
            table = table.append_column(BATCH, pa.array(numbers, BATCH.type))
        store.write(row, table, stamp)
        results.put(row, ACCURACY.measure(variant_of(row), table, results.origin))
    write_results(Path(name), results)
    return name
