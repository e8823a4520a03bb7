"""A toy suite and recipe, declared here and nowhere else, work throughout."""

import json
from dataclasses import replace

import numpy as np
import pytest

import build_c
from build_c.manifests.manifest import About
from build_c.recipes.catalogue import RECIPES
from build_c.recipes.preparation import Preparation, squeezed
from build_c.recipes.recipe import Corruption, Recipe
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


def test_an_old_data_version_stays_beside_a_new_one(toys, monkeypatch):
    RECIPES.append(newer := TOY_RECIPE.with_strengths({"darken": {"levels": 1}}, data_version=2))
    monkeypatch.setitem(SUITES, TOY_SUITE.name, replace(TOY_SUITE, recipe=newer))
    old = json.loads(call("reproduce", toys, "--source", "in", "--out", "old", "--workers", 1, "--json"))
    new = json.loads(call("toys", "--source", "in", "--out", "new", "--workers", 1, "--json"))
    assert (old["data_version"], old["digest"]) == (1, build_c.verify(toys).digest)
    assert (new["data_version"], build_c.load("new", "darken", 5)[0][1].max() in (49, 199)) == (2, True)


def test_it_opens_where_nothing_declares_it(toys, monkeypatch):
    from build_c.cards.text import render_card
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
