"""A toy suite and recipe, declared here and nowhere else, work throughout."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.cards import card_files
from build_c.manifests.dataset import open_dataset
from build_c.manifests.manifest import About
from build_c.recipes.registry import RECIPES
from build_c.sources.reader import SourceRules
from build_c.sources.samples import Listing, Sample
from build_c.suites import SUITES, Suite
from tests.support import run


def darken(image, rng, *, levels):
    return image - np.minimum(image, levels)


def by_first_letter(opened):
    images = opened.images
    return Listing([Sample.single(i.name[:2], i.location, "dl".index(i.name[0])) for i in images], ("dark", "light"))


def is_light(batch):
    level = batch.mean(axis=(1, 2, 3))
    return np.stack([127 - level, level - 127], axis=1)


@pytest.fixture
def toys(monkeypatch):
    corruption = build_c.Corruption("darken", darken, {"levels": (10, 20, 30, 100, 200)})
    recipe = build_c.register_recipe(
        build_c.Recipe("toy", (corruption,), build_c.Preprocessing("toy", 8), "jpeg", "@misc{toy}")
    )
    suite = Suite(
        name="toys",
        about=About("Toys-C", "Play nicely.", (recipe.citation,), from_imagenet=False),
        out="toys-c",
        source=SourceRules(by_first_letter),
        standard_sizes={None: 2},
        recipe=recipe,
        preprocessing=recipe.preprocessing,
        export_format="imagenet",
    )
    monkeypatch.setitem(SUITES, suite.name, suite)
    Path("in").mkdir()
    for name, grey in {"d1.png": 50, "l1.png": 200}.items():
        Image.new("RGB", (9, 5), (grey,) * 3).save(Path("in", name))
    yield build_c.build("toys", source="in", workers=1)
    RECIPES[:] = [each for each in RECIPES if each.name != "toy"]


def test_it_is_built_verified_carded_exported_and_scored(toys):
    assert build_c.verify(toys).shards == 12
    card = (toys / "README.md").read_text("utf-8")
    assert all(words in card for words in ("# Toys-C", "Play nicely.", "@misc{toy}", "register_recipe"))
    assert (build_c.export(toys, out="exported") / "darken/5/l1.JPEG").is_file()
    run("eval", toys, "--model", f"{__name__}:is_light", "--out", "r.csv")
    scored = run("score", "r.csv", "--json").json
    assert (scored["clean_error"], scored["mean_error"], scored["standard"]) == (0, 20, True)


def test_it_opens_where_nothing_declares_it(toys, monkeypatch):
    monkeypatch.delitem(SUITES, "toys")
    RECIPES.pop()
    assert build_c.verify(toys)
    assert "recipe toy" in run("info", toys).out
    samples = build_c.load(toys, "darken", 4)
    assert {(key, image.max(), label) for key, image, label in samples} == {("d1", 0, 0), ("l1", 100, 1)}
    assert b"build-c reproduce manifest.json" in card_files(open_dataset(toys), None, {})["README.md"]
    assert (build_c.export(toys, out="exported") / "darken/5/l1.jpg").is_file()
    assert "recipe toy" in run("reproduce", toys, "--source", "in", "--out", "again", status=1).err
