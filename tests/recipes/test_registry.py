"""A third party's recipe, through the public functions."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.recipes.preprocessing import centre_crop, resize_256, resize_256_and_crop
from build_c.recipes.registry import BUILT_IN, RECIPES
from tests.support import photo, shard_bytes

IMAGE = np.full((8, 8, 3), 50, np.uint8)


def darken(image, rng, *, amount):
    image -= np.minimum(image, amount + rng.integer(0, 2))
    return image


def is_light(batch):
    level = batch.mean(axis=(1, 2, 3))
    return np.stack([20 - level, level - 20, 0 * level], axis=1)


DARKEN = build_c.Corruption("darken", darken, {"amount": [10, 20, 250]})
DUSK = build_c.Recipe("dusk", (DARKEN,), build_c.Preprocessing("dusk", 8))


@pytest.fixture(autouse=True)
def _restore_registry():
    yield
    RECIPES[:] = BUILT_IN


def build(photos, out, **options):
    return build_c.build("folder", source=photos, out=out, recipe="dusk", shard_size=6, **options)


def test_it_is_built_by_workers_scored_and_reproduced(photos):
    build_c.register_recipe(DUSK)
    out = build(photos, "out", workers=2)
    assert [image.shape for _, image, _ in build_c.load(out, "darken", 3)] == [(8, 8, 3)] * 12
    assert shard_bytes(build_c.reproduce(out, source=photos, out="again", workers=1)) == shard_bytes(out)
    score = build_c.evaluate(is_light, out, out="results.csv")
    assert list(score["corruptions"]) == ["darken"]
    assert build_c.score("results.csv")["mean_error"] == score["mean_error"]

    RECIPES[:] = BUILT_IN
    assert build_c.verify(out).ok
    assert build_c.score("results.csv")["clean_error"] == score["clean_error"]
    with pytest.raises(build_c.BuildCError, match="register_recipe"):
        build_c.reproduce(out, source=photos, out="unknown")


def test_an_old_data_version_is_still_reproduced(photos):
    build_c.register_recipe(DUSK)
    old = build(photos, "old", workers=1)
    build_c.register_recipe(DUSK.with_parameters({"darken": {"amount": 30}}, data_version=2))
    new = build(photos, "new", workers=1)
    assert json.loads((new / "manifest.json").read_text())["data_version"] == 2
    assert shard_bytes(build_c.reproduce(old, source=photos, out="again", workers=1)) == shard_bytes(old)


def test_registering_again_replaces_it_and_the_input_is_never_changed():
    build_c.register_recipe(DUSK)
    assert build_c.corrupt(IMAGE, "darken", 2, recipe="dusk").max() in (29, 30)
    build_c.register_recipe(DUSK.with_parameters({"darken": {"amount": 10}}))
    assert build_c.corrupt(IMAGE, "darken", 2, recipe="dusk").max() in (39, 40)
    assert IMAGE.min() == 50


def test_a_transform_takes_its_recipe_along_to_a_worker():
    build_c.register_recipe(DUSK)
    sent = pickle.dumps(build_c.Corrupt("darken", 3, recipe="dusk"))
    RECIPES[:] = BUILT_IN
    assert pickle.loads(sent)(IMAGE).max() == 0


@pytest.mark.parametrize("base", ["imagenet", "mnist", "imagecorruptions-bgr"])
def test_a_renamed_built_in_recipe_gives_the_same_bytes(base):
    build_c.register_recipe(replace(build_c.get_recipe(base), name="mine"))
    for name in ("fog", "spatter"):
        ours, theirs = (build_c.corrupt(photo(28, 28), name, 2, recipe=recipe) for recipe in ("mine", base))
        assert np.array_equal(ours, theirs)


def test_a_recipe_file_stays_within_the_declared_values(write):
    build_c.register_recipe(DUSK)
    (listed,) = build_c.list_corruptions(recipe=write("r.toml", 'base = "dusk"\n[darken]\namount = 15'))
    assert listed["strengths"] == {"amount": 15}
    with pytest.raises(ValueError, match="10 to 250"):
        build_c.list_corruptions(recipe=write("r.toml", 'base = "dusk"\n[darken]\namount = 300'))


def test_a_wrong_result_is_refused():
    build_c.register_recipe(build_c.Recipe("dusk", (build_c.Corruption("half", lambda image, rng: image / 2),)))
    with pytest.raises(build_c.BuildCError, match=r"half .*float64"):
        build_c.corrupt(IMAGE, "half", 1, recipe="dusk")


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        (replace(DUSK, name="imagenet"), "imagenet"),
        (replace(DUSK, name="My Recipe"), "My Recipe"),
        (replace(DUSK, storage="webp"), "webp"),
        (replace(DUSK, corruptions=(DARKEN, DARKEN)), "dusk"),
        (replace(DUSK, corruptions=(replace(DARKEN, name="clean"),)), "clean"),
        (replace(DUSK, corruptions=(replace(DARKEN, parameters={"a": (1, 2), "b": (1, 2, 3)}),)), "darken.a"),
        (build_c.get_recipe("cifar").with_parameters({"fog": {"map_size": 3}}, name="mine"), "fog.map_size"),
    ],
)
def test_a_wrong_recipe_is_refused(recipe, named):
    with pytest.raises(ValueError, match=named):
        build_c.register_recipe(recipe)
    assert len(RECIPES) == len(BUILT_IN)


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (256, 256), (333, 500), (501, 375), (1500, 1203)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_imagenets_preprocessing_has_pillows_pixels(size, mode):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)).convert(mode)
    assert resize_256_and_crop(image, 224) == centre_crop(resize_256(image, 224), 224, 224)
