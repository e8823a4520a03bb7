"""A toy suite, recipe, model kind, metric and protocol, declared here and nowhere else, work throughout."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import build_c
from build_c.evaluation.evaluators.evaluator import Evaluator
from build_c.evaluation.models.loading import MODEL_KINDS, ModelKind
from build_c.evaluation.models.model import Model
from build_c.evaluation.protocols.adapting import Adapting
from build_c.evaluation.protocols.catalogue import PROTOCOLS
from build_c.manifests.manifest import About
from build_c.recipes.catalogue import RECIPES
from build_c.recipes.preparation import Preparation, squeezed
from build_c.recipes.recipe import Corruption, Recipe
from build_c.scores.metrics import METRICS, Figure, Measure, Metric
from build_c.scores.metrics.metric import ROW_NAMES
from build_c.sources.listing import Listing, Sample
from build_c.sources.rules import SourceRules
from build_c.suites import SUITES, Suite
from tests.sources.forms import encoded, write
from tests.support import call


def darken(image, draws, nearest, *, levels):
    return image - np.minimum(image, levels)


def by_first_letter(opened):
    images = opened.images
    return Listing([Sample.single(i.name[:2], i.location, "dl".index(i.name[0])) for i in images], ("dark", "light"))


def is_light(batch):
    level = batch.mean(axis=(1, 2, 3))
    return np.stack([127 - level, level - 127], axis=1)


DARKEN = Corruption("darken", darken, {"levels": (10, 20, 30, 100, 200)})
TOY_RECIPE = Recipe("toy", (DARKEN,), Preparation("toy", 8, squeezed), "jpeg", "@misc{toy}")
TOY_SUITE = Suite(
    name="toys",
    about=About("Toys-C", "Play nicely.", (TOY_RECIPE.citation,), False),
    source=SourceRules(by_first_letter),
    recipe=TOY_RECIPE,
    preprocessing=TOY_RECIPE.preparation,
    out="toys-c",
    help="Build Toys-C.",
    standard_sizes={None: 2},
    export_format="imagenet",
)


class Meter(Evaluator):
    """A model reads an image's grey level."""

    @staticmethod
    def lack(facts):
        return None

    def truth(self, sample):
        return (50, 200)[sample.label]

    def ask(self, images, keys, attack=None):
        with self.model.working_on(images):
            levels = self.model.run(images)
        return lambda: levels

    def records(self, truths, asked):
        return pa.table({"off": np.abs(np.concatenate([each() for each in asked]) - truths)})

    def repeats(self, earlier, truths, asked):
        return earlier["off"] == self.records(truths, asked)["off"]


def load_meter(wanted):
    def run(batch):
        SEEN.append(int(batch.max()))
        assert len(SEEN) != STOPS_AT
        return batch.mean(axis=(1, 2, 3))

    return Model(wanted.name, "no weights", run, reset=lambda: None)


def backwards(variants, samples, seed):
    return np.arange(len(variants) * len(samples)).reshape(len(variants), -1)[:, ::-1]


SEEN, STOPS_AT = [], 4
TOY_KIND = ModelKind("meter", lambda wanted: wanted.source == "a light meter", load_meter)
TOY_PROTOCOL = Adapting("backwards", backwards, resets_each_stretch=True)
TOY_METRIC = Metric(
    "closeness",
    Meter,
    pa.schema(ROW_NAMES | {"off": pa.float64()}),
    lambda variant, table, origin: {"closeness": 1 - table["off"].to_numpy() / 100},
    (Measure("closeness"),),
    (Figure("closeness", "closeness", mean="mean_closeness", clean="clean_closeness"),),
    {"closeness": "closeness", "mean_closeness": "mean closeness", "clean_closeness": "clean closeness"},
    "closeness (%)",
    higher_is_better=True,
)


@pytest.fixture
def toy_evaluation():
    declared = (MODEL_KINDS, TOY_KIND), (METRICS, TOY_METRIC), (PROTOCOLS, TOY_PROTOCOL)
    SEEN.clear()
    for catalogue, toy in declared:
        catalogue.insert(1, toy)
    yield
    for catalogue, toy in declared:
        catalogue.remove(toy)


@pytest.fixture
def toys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SUITES, TOY_SUITE.name, TOY_SUITE)
    RECIPES.append(TOY_RECIPE)
    greys = {"d1.png": 50, "l1.png": 200}
    write(tmp_path / "in", {name: encoded(np.full((5, 9, 3), grey, np.uint8)) for name, grey in greys.items()})
    call("toys", "--source", "in", "--workers", 2)
    yield tmp_path / "toys-c"
    RECIPES[:] = [recipe for recipe in RECIPES if recipe.name != "toy"]


def test_it_is_built_verified_carded_exported_and_scored(toys):
    assert call("verify", toys).startswith("OK: 12 shards")
    card = (toys / "README.md").read_text()
    assert all(words in card for words in ("# Toys-C", "Play nicely.", "@misc{toy}", "build-c toys --severities 1-5"))
    call("export", toys, "--out", "exported")
    assert (toys.parent / "exported/darken/5/l1.JPEG").is_file()
    call("eval", toys, "--model", f"{__name__}:is_light", "--out", "r.csv")
    scored = json.loads(call("score", "r.csv", "--json"))
    assert (scored["clean_error"], scored["mean_error"], scored["standard"]) == (0, 20, True)


@pytest.mark.parametrize("protocol", [(), ("--protocol", "backwards")], ids=["frozen", "backwards"])
def test_a_toy_evaluation_stops_resumes_and_is_scored(toys, toy_evaluation, protocol):
    run = "eval", toys, "--model", "a light meter", "--metric", "closeness", "--severities", "1-3", "--batch-size", 1
    with pytest.raises(build_c.BuildCError, match="AssertionError"):
        call(*run, *protocol)
    call(*run, *protocol)
    scored = json.loads(call("score", "results.csv", "--json", "--table", "t.md", "--report", "r.html"))
    assert scored["mean_closeness"] == pytest.approx(80)
    assert "80.0" in (toys.parent / "t.md").read_text()
    if protocol:
        first = [int(image.max()) for _, image, _ in build_c.load(toys, "darken", 1)][::-1]
        assert [level - darker for darker in (0, 10, 10, 20) for level in first] == SEEN


def test_an_old_data_version_stays_beside_a_new_one(toys, monkeypatch):
    RECIPES.append(newer := TOY_RECIPE.with_strengths({"darken": {"levels": 1}}, data_version=2))
    monkeypatch.setitem(SUITES, TOY_SUITE.name, replace(TOY_SUITE, recipe=newer))
    old = json.loads(call("reproduce", toys, "--source", "in", "--out", "old", "--workers", 1, "--json"))
    new = json.loads(call("toys", "--source", "in", "--out", "new", "--workers", 1, "--json"))
    assert (old["data_version"], old["digest"]) == (1, build_c.verify(toys).digest)
    assert (new["data_version"], build_c.load("new", "darken", 5)[0][1].max() in (49, 199)) == (2, True)


def test_it_opens_where_nothing_declares_it(toys, monkeypatch):
    from build_c.cards.card import render_card
    from build_c.manifests.dataset import open_dataset

    monkeypatch.delitem(SUITES, TOY_SUITE.name)
    RECIPES.remove(TOY_RECIPE)
    assert build_c.verify(toys)
    assert "recipe toy" in call("info", toys)
    assert {(key, image.max(), label) for key, image, label in build_c.load(toys, "darken", 4)} == {
        ("d1", 0, 0),
        ("l1", 100, 1),
    }
    assert "build-c reproduce manifest.json" in render_card(open_dataset(toys))
    with pytest.raises(build_c.BuildCError, match="recipe toy at data_version 1; upgrade"):
        call("reproduce", toys, "--source", "in", "--out", "again")
