"""The batches and resets that a model sees under each protocol."""

import hashlib
import itertools
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from build_c import BuildCError
from build_c.evaluation import protocols
from build_c.sources import robustbench
from tests.conftest import BUILT_OPTIONS
from tests.evaluation.painted import nearest, paint
from tests.support import photo, run, samples_in

LABELS = [0, 1, 2, 0, 1]
SHOWN = {"corruptions": "gaussian_noise,contrast", "severities": 3, "batch_size": 5}


class Logging:
    """Its outputs depend on all that it has seen since its last reset. It fails when its log has `most` entries."""

    def __init__(self, salt=b"", most=None):
        self.log, self.salt, self.state, self.most = [], salt, b"", most

    def reset(self):
        self.log.append("reset")
        self.state = self.salt

    def __call__(self, batch):
        assert len(self.log) != self.most
        self.log.append([hashlib.sha256(image.tobytes()).hexdigest() for image in batch])
        self.state = hashlib.sha256(self.state + batch.tobytes()).digest()
        return np.frombuffer(hashlib.shake_128(self.state).digest(2000 * len(batch)), np.uint16).reshape(-1, 1000)


@pytest.fixture
def painted():
    levels = range(1, 6)
    images = {f"{name}/{level}": [0] * level + LABELS[level:] for name in ("fog", "shot_noise") for level in levels}
    return paint("inc", LABELS, {"clean/0": LABELS, **images, "saturate/5": LABELS})


def outline(dataset, protocol, **options):
    found = build_c.batches(dataset, protocol=protocol, **options)
    return " ".join(f"{'!' if b.reset else ''}{b.corruptions[0]}{b.severities[0]}:{len(b.keys)}" for b in found)


@pytest.mark.parametrize(
    ("protocol", "options", "expected"),
    [
        ("per-shift", {"batch_size": 3}, "!shot_noise5:3 shot_noise5:2 !fog5:3 fog5:2"),
        ("continual", {"rounds": 2}, "!shot_noise5:5 fog5:5 shot_noise5:5 fog5:5"),
        ("continual", {"corruptions": "fog,clean,extra,fog"}, "!fog5:5 clean0:5 saturate5:5 fog5:5"),
        ("continual", {"severities": "4,1-2", "corruptions": "fog"}, "!fog4:5 fog1:5 fog2:5"),
        ("continual", {"severities": [1, 2]}, "!shot_noise1:5 fog1:5 shot_noise2:5 fog2:5"),
        ("continual", {"corruptions": "fog:2,shot_noise"}, "!fog2:5 shot_noise5:5"),
        ("continual", {"per_class": 1}, "!shot_noise5:3 fog5:3"),
        ("gradual", {"corruptions": "fog"}, "!" + " ".join(f"fog{level}:5" for level in "123454321")),
    ],
)
def test_steps_batches_and_resets(painted, protocol, options, expected):
    assert outline(painted, protocol, **options) == expected


def test_mixed_shows_every_sample_once_and_correlated_sorts_by_label(painted):
    mixed = list(build_c.batches(painted, protocol="mixed", severities="1-5", batch_size=8))
    shown = [each for b in mixed for each in zip(b.severities, b.corruptions, b.keys, strict=True)]
    assert [len(b.keys) for b in mixed] == [8] * 6 + [2]
    assert len(set(shown)) == 50
    assert [b.reset for b in mixed] == [True] + [False] * 6
    assert len(set(mixed[0].severities)) > 2
    orders = [b.labels.tolist() for b in build_c.batches(painted, protocol="correlated", severities="1-5")]
    assert orders == [sorted(LABELS)] * 10


def test_a_protocol_takes_any_severity_of_the_dataset():
    dataset = paint("fine", LABELS, {"clean/0": LABELS} | {f"fog/{level}": LABELS for level in (6, 9, 10, 11)})
    assert outline(dataset, "continual", severities="9 - 11,6") == "!fog9:5 fog10:5 fog11:5 fog6:5"


def test_the_score_has_each_step_and_never_an_mce(painted):
    score = build_c.evaluate(nearest, painted, protocol="continual", severities="2,5", rounds=2, out="r.csv")
    steps = [(each["corruption"], each["severity"], each["round"], round(each["error"])) for each in score["steps"]]
    errors = [("shot_noise", 2, 20), ("fog", 2, 20), ("shot_noise", 5, 60), ("fog", 5, 60)]
    assert steps == [(name, level, turn, error) for turn in (1, 2) for name, level, error in errors]
    assert (score["protocol"], score["mean_error"], score.get("mce")) == ("continual", pytest.approx(40), None)
    assert "reset()" in score["doubts"][0]


def test_the_digest_changes_with_any_batch(painted):
    def digest(dataset=painted, protocol="continual", **options):
        found = build_c.batches(dataset, protocol=protocol, **{"corruptions": "fog,shot_noise"} | options)
        assert len(list(found)) == len(found)
        return found.sequence_digest

    def twin(name, labels=LABELS, fog=(0,) * 5):
        return paint(name, labels, {"clean/0": labels, "fog/5": fog, "shot_noise/5": [0] * 5}, shard_size=3)

    others = [
        digest(batch_size=4),
        digest(rounds=2),
        digest(protocol="per-shift"),
        digest(protocol="mixed"),
        digest(corruptions="shot_noise,fog"),
        digest(twin("pixel", fog=(0, 0, 0, 0, 1))),
        digest(twin("label", labels=[0] * 5)),
    ]
    assert len({digest(), *others}) == 1 + len(others)
    assert digest(twin("same")) == digest()


def test_the_digest_is_as_the_manual_defines_it(built):
    expected, samples = "", samples_in(built, "contrast/3")
    for word, batch in (("reset", samples[:8]), ("next", samples[8:])):
        content = f"{expected} {word}\n".encode()
        for sample, kind in itertools.product(batch, ("cls", "jpg")):
            content += f"contrast/3/{sample['__key__']}.{kind} {len(sample[kind])}\n".encode() + sample[kind]
        expected = hashlib.sha256(content).hexdigest()
    found = build_c.batches(built, protocol="continual", corruptions="contrast", severities=3, batch_size=8)
    assert (len(list(found)), found.sequence_digest) == (2, expected)


@pytest.mark.parametrize("protocol", ["per-shift", "mixed"])
def test_every_route_shows_the_same_batches(built, photos, protocol):
    routes = {
        "stored": {"dataset": built},
        "manifest": {"dataset": built, "source": photos, "workers": 1},
        "suite": {"suite": "imagenet", "source": photos, "workers": 2, "shard_size": 7},
    }
    logs, scores = [], []
    for name, route in routes.items():
        score = build_c.evaluate(model := Logging(), protocol=protocol, out=f"{name}.csv", **route, **SHOWN)
        logs.append(model.log)
        scores.append((score["sequence_digest"], score["steps"], pq.read_table(f"{name}.predictions")))
    own, found = Logging(), build_c.batches(protocol=protocol, **routes["suite"], **SHOWN)
    for batch in found:
        if batch.reset:
            own.reset()
        own(batch.images)
    assert logs == [own.log] * 3
    assert scores == [(found.sequence_digest, *scores[0][1:])] * 3
    seen = sorted(image for entry in own.log if entry != "reset" for image in entry)
    stored = build_c.load(built, BUILT_OPTIONS["corruptions"], 3)
    assert seen == sorted(hashlib.sha256(image.tobytes()).hexdigest() for _, image, _ in stored)
    assert not [path for path in Path().rglob("*") if path.stat().st_size > 50_000]


def test_robustbenchs_subset_is_shown_in_its_order(photos, monkeypatch):
    monkeypatch.setattr(robustbench, "validation_numbers", lambda: (7, 2, 11, 5))
    monkeypatch.setattr(robustbench, "_places", robustbench._places.__wrapped__)
    options = {"suite": "imagenet", "source": photos, "subset": "robustbench", "corruptions": "contrast", "workers": 1}
    (batch,) = build_c.batches(protocol="continual", transform=np.transpose, **options)
    assert [int(key[-8:]) for key in batch.keys] == [7, 2, 11, 5]
    assert batch.images.shape == (4, 3, 224, 224)


def test_another_numbering_is_noticed_without_clean_images():
    labels = list(range(10)) * 4
    images = {"clean/0": labels, "fog/5": [(label + 1) % 10 for label in labels], "snow/5": [0] * 40}
    images["frost/5"] = labels
    options = {"dataset": paint("shifted", labels, images, shard_size=40), "protocol": "continual"}
    for corruptions in ("fog,snow", "snow,fog"):
        with pytest.raises(ValueError, match=r"classnames\.txt"):
            build_c.evaluate(nearest, corruptions=corruptions, **options)
    # Once the numbers have fitted, it is the corruption that swaps the classes.
    assert build_c.evaluate(nearest, corruptions="frost,fog", **options)["mean_error"] == 50


def test_a_manifests_images_are_checked_before_the_model_sees_one(built, photos):
    source = shutil.copytree(photos, "val")
    Image.fromarray(photo(48, 64, 99)).save(next(Path(source).glob("*/*")))
    with pytest.raises(BuildCError, match="source"):
        build_c.evaluate(model := Logging(), built, source=source, workers=1, protocol="continual", severities=3)
    assert not model.log


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("inc --protocol continual --attacks all", "--attacks"),
        ("inc --protocol gradual --severities 1-3", "--severities"),
        ("inc --protocol gradual --corruptions saturate", "saturate only at 5"),
        ("bare --protocol correlated --severities 1", "labels"),
        ("bare --protocol continual", "fog/5"),
        ("--suite imagenet-p --source val --protocol mixed", "sequences"),
        ("inc --protocol episodic", "episodic"),
    ],
)
def test_a_protocol_that_cannot_apply_is_refused_before_the_model_is_loaded(painted, options, named):
    paint("bare", None, {"clean/0": LABELS, "fog/1": LABELS})
    assert named in run("eval", *options.split(), "--model", "missing.py:model", status=2).err


def stop(most, **options):
    with pytest.raises(BuildCError, match="AssertionError"):
        build_c.evaluate(Logging(most=most), **options)


def test_a_stopped_run_begins_again_at_its_last_reset(built, photos):
    straight = build_c.evaluate(whole := Logging(), built, protocol="per-shift", **SHOWN | {"batch_size": 2})
    options = {"suite": "imagenet", "source": photos, "workers": 1, "protocol": "per-shift", "out": "r.csv"}
    options |= SHOWN | {"batch_size": 2}
    stop(9, **options)
    assert run("score", "r.csv", "--json").json["sequence_digest"] is None
    with pytest.raises(ValueError, match="gaussian_noise/3"):
        build_c.evaluate(Logging(b"edited"), **options)
    resumed = build_c.evaluate(model := Logging(), **options)
    assert model.log == whole.log[:5] + whole.log[7:]  # four batches check the model
    assert (resumed["steps"], resumed["sequence_digest"]) == (straight["steps"], straight["sequence_digest"])


def test_a_run_that_keeps_nothing_begins_again_with_any_model(built):
    options = {"dataset": built, "protocol": "continual"} | SHOWN
    stop(5, out="r.csv", **options)
    assert build_c.evaluate(Logging(b"random"), out="r.csv", **options) == build_c.evaluate(
        Logging(b"random"), **options
    )


def test_steps_of_two_models_are_not_mixed_after_a_predictions_file_is_lost(built):
    options = {"dataset": built, "protocol": "per-shift", "out": "r.csv"} | SHOWN
    build_c.evaluate(Logging(b"first"), **options)
    next(Path("r.predictions").glob("0001.*")).unlink()
    stop(5, **options)
    with pytest.raises(ValueError, match="gaussian_noise/3"):
        build_c.evaluate(Logging(b"first"), **options)


def test_finished_results_are_kept_only_for_the_same_model_and_sequence(built):
    options = {"dataset": built, "protocol": "continual", "out": "r.csv"} | SHOWN
    score, before = build_c.evaluate(Logging(), **options), Path("r.csv").read_bytes()
    model = Logging()
    assert build_c.evaluate(model, **options) == score

    def differs_in_the_last_batch(batch):
        return model(batch + (len(model.log) == 7 + 6))

    differs_in_the_last_batch.reset = model.reset
    with pytest.raises(ValueError, match="contrast/3"):
        build_c.evaluate(differs_in_the_last_batch, name="Logging", **options)
    for other in ({"batch_size": 4}, {"protocol": None}, {"protocol": "mixed"}, {"corruptions": "contrast"}):
        with pytest.raises(ValueError, match="begun with"):
            build_c.evaluate(Logging(), **options | other)
    assert Path("r.csv").read_bytes() == before
    shutil.rmtree("r.predictions")
    assert build_c.evaluate(Logging(), **options) == score


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(protocols, "_REGISTERED", {})
    return build_c.register_protocol


def test_a_registered_protocol_is_run_and_scored(painted, register):
    def halves(variants, labels, seed):
        for samples in ([4, 3], [2, 1, 0]):
            for step in range(len(variants)):
                yield step, samples

    register("In_halves", halves, reset_each_part=True)
    assert outline(painted, "in-halves") == "!shot_noise5:2 !fog5:2 !shot_noise5:3 !fog5:3"
    score = build_c.evaluate(nearest, painted, protocol="in-halves", severities=2, out="r.csv")
    assert (score["protocol"], score["mean_error"]) == ("in-halves", pytest.approx(20))
    assert pq.read_table("r.predictions")["batch"].to_pylist() == [2, 2, 2, 0, 0, 3, 3, 3, 1, 1]
    with pytest.raises(ValueError, match="continual"):
        register("continual", halves)


def test_results_in_another_order_are_not_kept(painted, register):
    options = {"protocol": "own", "corruptions": "fog", "batch_size": 2, "out": "r.csv"}
    register("own", lambda variants, labels, seed: [(0, [0, 1, 2, 3, 4])])
    build_c.evaluate(nearest, painted, **options)
    register("own", lambda variants, labels, seed: [(0, [4, 3, 2, 1, 0])])
    with pytest.raises(ValueError, match="order"):
        build_c.evaluate(nearest, painted, **options)


@pytest.mark.parametrize(
    "part", [(0, [0, 1]), (0, [0, 1, 2, 3, 3]), (0, [-1, 0, 1, 2, 3]), (1, range(5)), np.arange(5)]
)
def test_an_order_must_show_each_sample_once(painted, register, part):
    register("faulty", lambda variants, labels, seed: [part])
    with pytest.raises(ValueError, match="faulty"):
        build_c.batches(painted, protocol="faulty", corruptions="fog")
