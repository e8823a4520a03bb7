"""Our kernels against the published generators: see goldens/README.md."""

import csv

import numpy as np
import pytest

import build_c
from build_c.recipes.corruptor import bind_kernel
from build_c.recipes.registry import get_recipe
from build_c.variants import Variant
from tests.catalogue import IMAGE_RECIPES, entries
from tests.corruptions.published import GOLDENS, PublishedRng, golden, skip_without_matrix

# The share of values off by more than 1, the mean absolute difference, and the mean signed difference.
LIMITS = {"brightness": (0.01, 0.6, 0.4), "jpeg_compression": (0.08, 0.35, 0.15)}
DEFAULT_LIMITS = (0.01, 0.4, 0.15)
OLD_PILLOW_FAULT = {("mnist", "pixelate", 1), ("mnist", "pixelate", 4)}

ANY_SIZE, ON_BGR = "imagecorruptions", "imagecorruptions-bgr"
MEASURED_RECIPES = [recipe for recipe in IMAGE_RECIPES if recipe != ON_BGR]
ANY_SIZE_NAMES = [name for name in entries(ANY_SIZE) if f"{name}_0" in golden(ANY_SIZE)]

PIXEL_CASES = [
    (recipe, name, severity)
    for recipe in MEASURED_RECIPES
    for name, entry in entries(recipe).items()
    for severity in entry.severities
    if name in golden(recipe) and (recipe, name, severity) not in OLD_PILLOW_FAULT
]
STATISTICS = list(csv.DictReader((GOLDENS / "statistics.csv").read_text().splitlines()))
TRIALS = {"imagenet": 12, "inception": 12, "tiny": 40, "cifar": 40, "mnist": 40, "cifar-c-bar": 40}


def assert_close(name, ours, theirs):
    difference = np.asarray(ours, float) - theirs
    found = (np.mean(abs(difference) > 1), np.mean(abs(difference)), abs(np.mean(difference)))
    assert all(np.less_equal(found, LIMITS.get(name, DEFAULT_LIMITS))), found


@pytest.mark.parametrize(("recipe", "name", "severity"), PIXEL_CASES)
def test_pixels(recipe, name, severity):
    skip_without_matrix(name)
    arrays, apply = golden(recipe), bind_kernel(get_recipe(recipe), Variant(name, severity))
    probe = np.ix_(arrays["probe"], arrays["probe"])
    ours = [
        apply(np.atleast_3d(image).copy(), PublishedRng(100 * number + severity)).reshape(image.shape)[probe]
        for number, image in enumerate(arrays["inputs"])
    ]
    assert_close(name, ours, arrays[name][severity - 1])


@pytest.mark.parametrize("name", [name for name in entries("imagenet-p") if not name.endswith("_noise")])
def test_sequences(name):
    arrays = golden("imagenet-p")
    frames = bind_kernel(get_recipe("imagenet-p"), Variant(name, 1))(arrays["input"].copy(), PublishedRng(1))
    for ours, theirs in zip(frames[::5], arrays[name], strict=True):
        assert_close(name, ours[np.ix_(arrays["probe"], arrays["probe"])], theirs)


@pytest.mark.parametrize("row", STATISTICS, ids=lambda row: f"{row['recipe']}-{row['corruption']}-{row['severity']}")
def test_statistics(row):
    recipe, name, trials = row["recipe"], row["corruption"], TRIALS[row["recipe"]]
    skip_without_matrix(name)
    figures = []
    for trial in range(trials):
        for number, image in enumerate(golden(recipe)["inputs"]):
            out = build_c.corrupt(image, name, int(row["severity"]), recipe=recipe, seed=trial, key=str(number))
            out = out.astype(np.float32)
            change = out - image
            rough = [abs(np.diff(out, axis=axis)).mean() for axis in (1, 0)]
            figures.append([change.mean(), np.sqrt((change**2).mean()), *rough])
    for figure, ours in zip(("shift", "rms", "rough_x", "rough_y"), np.mean(figures, axis=0), strict=True):
        allowed = 5 * float(row[f"{figure}_sd"]) * np.sqrt(1 / trials + 1 / int(row["trials"])) + 0.3
        assert abs(ours - float(row[figure])) <= allowed, figure


@pytest.mark.parametrize("name", ANY_SIZE_NAMES)
@pytest.mark.parametrize("severity", [1, 2, 3, 4, 5])
def test_pixels_of_imagecorruptions(name, severity):
    arrays, apply = golden(ANY_SIZE), bind_kernel(get_recipe(ANY_SIZE), Variant(name, severity))
    ours = [
        apply(arrays[f"input_{j}"], PublishedRng(100 * j + severity))[
            np.ix_(arrays[f"rows_{j}"], arrays[f"columns_{j}"])
        ]
        for j in range(3)
    ]
    assert_close(name, ours, [arrays[f"{name}_{j}"][severity - 1] for j in range(3)])


def test_the_bgr_recipe_is_the_library_on_reversed_channels():
    image = golden(ANY_SIZE)["input_0"][:50, :70]
    for name in entries(ANY_SIZE):
        expected = build_c.corrupt(image[..., ::-1], name, 1, recipe=ANY_SIZE, key="")[..., ::-1]
        assert np.array_equal(build_c.corrupt(image, name, 1, recipe=ON_BGR, key=""), expected), name


def test_every_published_corruption_is_checked():
    measured = {(row["recipe"], row["corruption"]) for row in STATISTICS}
    measured |= {(recipe, name) for recipe, name, _ in PIXEL_CASES}
    measured |= {(ANY_SIZE, name) for name in ANY_SIZE_NAMES}
    noises = [name for name, entry in entries("imagenet").items() if name.endswith("_noise")]
    measured |= {(ANY_SIZE, name) for name in noises if entries(ANY_SIZE)[name] == entries("imagenet")[name]}
    offered = {(recipe, name) for recipe in MEASURED_RECIPES for name in entries(recipe) if name != "greyscale"}
    assert measured == offered
