"""Evaluating a model on a stream: its batches, resuming, and the checks."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import build_c
from build_c import BuildCError
from build_c.recipes.ccc import CCC
from tests.evaluation.test_protocols import Logging
from tests.support import run, small_streams

STREAM = {"difficulty": "hard", "speed": 4, "workers": 1}


@pytest.fixture(scope="module", autouse=True)
def _short_streams():
    """Three shards of 28 images, of which a model sees the batch that passes 60."""
    with small_streams(images=60, shard_images=25):
        yield


@pytest.fixture(scope="module")
def stored(photos, tmp_path_factory):
    return build_c.build("ccc", source=photos, out=tmp_path_factory.mktemp("stream") / "ccc", **STREAM)


def hashes(images):
    return [hashlib.sha256(image.tobytes()).hexdigest() for image in images]


def test_stored_and_computed_streams_give_the_same_batches(stored, photos):
    sequence = build_c.batches(stored, batch_size=9)
    batches = list(sequence)
    assert len(sequence) == 7
    assert [(len(batch.keys), batch.reset) for batch in batches] == [(9, True)] + [(9, False)] * 6
    steps = CCC.stream.steps("hard", 43)
    expected = [
        (f"{a.corruption}+{b.corruption}", (a.severity, b.severity))
        for _, (a, b, _) in zip(range(16), steps, strict=False)
    ]
    shown = [each for batch in batches for each in zip(batch.corruptions, batch.severities, strict=True)]
    assert shown == [expected[position // 4] for position in range(63)]

    computed = build_c.batches(suite="ccc", source=photos, batch_size=9, **STREAM)
    assert [hashes(batch.images) for batch in computed] == [hashes(batch.images) for batch in batches]
    assert computed.sequence_digest == sequence.sequence_digest
    digest = build_c.verify(stored).digest
    for images in (
        {"dataset": stored},
        {"dataset": stored / "manifest.json", "source": photos, "workers": 1},
        {"suite": "ccc", "source": photos, **STREAM},
    ):
        model = Logging()
        score = build_c.evaluate(model, batch_size=9, **images)
        assert model.log == ["reset", *(hashes(batch.images) for batch in batches)]
        assert (score["sequence_digest"], score["digest"], score["samples"]) == (sequence.sequence_digest, digest, 63)


def test_the_score_is_the_mean_of_the_batches_accuracies(photos):
    """The last batch is short, and counts like the others."""
    images = {"suite": "ccc", "source": photos, "limit": 23, "batch_size": 10, **STREAM}
    labels = [batch.labels for batch in build_c.batches(**images)]

    def right_at_the_end(batch):
        return np.eye(1000)[labels[-1] if len(batch) == 3 else [5] * len(batch)]

    with pytest.warns(build_c.BuildCWarning, match="reset"):
        score = build_c.evaluate(right_at_the_end, **images)
    assert score["mean_accuracy"] == pytest.approx(100 / 3)
    assert not score["standard"]


def test_a_batch_has_64_images_and_the_command_needs_no_protocol(stored):
    Path("model.py").write_text("import numpy\ndef fixed(images):\n    return numpy.eye(1000)[[0] * len(images)]")
    run("eval", stored, "--model", "model.py:fixed")
    score = run("score", "results.csv", "--json").json
    rows = pd.read_parquet("results.predictions")
    assert (score["batch_size"], len(rows), score["doubts"]) == (64, 64, [])
    assert score["mean_accuracy"] == pytest.approx(100 * rows["key"].str.startswith("n01440764").mean())
    for option in ("--protocol=mixed", "--per-class=1", "--attacks=all", "--severities=3", "--corruptions=fog"):
        refused = run("eval", stored, "--model", "model.py:fixed", "--out", "other.csv", option, status=2)
        assert option.partition("=")[0] in refused.err


def test_a_model_that_may_adapt_begins_again(stored):
    whole = Logging()
    expected = build_c.evaluate(whole, stored, batch_size=9)
    with pytest.raises(BuildCError):
        build_c.evaluate(Logging(most=4), stored, batch_size=9, out="a.csv")
    assert build_c.score("a.csv")["samples"] == 27
    assert not build_c.score("a.csv")["sequence_digest"]
    for _ in ("from the start", "to check the finished run"):
        model = Logging()
        assert build_c.evaluate(model, stored, batch_size=9, out="a.csv") == expected
        assert model.log == whole.log
    with pytest.raises(BuildCError, match="another model"):
        build_c.evaluate(Logging(salt=b"other"), stored, batch_size=9, out="a.csv")


@pytest.mark.torch
def test_a_frozen_model_resumes(stored, photos):
    import torch

    calls = []

    def count(module, inputs):
        calls.append(len(inputs[0]))
        assert calls != [9] * 5

    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten(), torch.nn.Linear(12, 1000))
    expected = build_c.evaluate(network, stored, mode="eval", batch_size=9, out="whole.csv")
    network.register_forward_pre_hook(count)
    options = {"suite": "ccc", "source": photos, "mode": "eval", "batch_size": 9, "out": "a.csv", **STREAM}
    with pytest.raises(BuildCError):
        build_c.evaluate(network, **options)
    assert build_c.evaluate(network, **options) == expected
    assert len(calls) == 5 + 2 + 3  # the first run, the check of the model, and the rest
    assert pd.read_parquet("a.predictions").equals(pd.read_parquet("whole.predictions"))


def test_repeats_of_an_image_are_no_evidence_of_another_numbering(stored):
    """Twelve source images are too few to tell another numbering from a corruption that mixes up classes."""
    (labels,) = (batch.labels for batch in build_c.batches(stored))

    def confused(images):
        return np.eye(1000)[np.where(labels == 281, 7, np.where(labels == 999, 8, 5 + np.arange(64) % 2))]

    confused.reset = lambda: None
    assert build_c.evaluate(confused, stored)["doubts"] == []

    def shifted(images):
        return np.eye(1000)[(labels + 1) % 1000]

    shifted.reset = lambda: None
    with pytest.raises(BuildCError, match="skip_checks"):
        build_c.evaluate(shifted, stored)
