"""Results files as `eval` writes them, with no model and no images."""

from pathlib import Path

import numpy as np

from build_c.scores.records.origin import Origin
from build_c.scores.records.results import Results
from build_c.scores.records.results_file import write_results
from build_c.variants import Variant
from tests.catalogue import BENCHMARK

BUILD = {"model": "net", "dataset": "inc", "suite": "imagenet", "recipe": "imagenet", "storage": "jpeg"}
BUILD |= {"source": "whole", "classes": "all", "digest": "sha256:ab12"}


def benchmark(corrupted=0.4, clean=0.8):
    figures = {f"{name}/{level}": corrupted for name in BENCHMARK for level in range(1, 6)}
    return figures if clean is None else {"clean/0": clean} | figures


def record(name, figures, measure="accuracy", samples=4, **origin):
    """`figures` maps `fog/3` to a fraction."""
    measures = {Variant(key[:-2], int(key[-1])): {measure: np.array([value])} for key, value in figures.items()}
    write_results(Path(name), Results(Origin(**BUILD | origin), measures, samples))
    return name
