"""The continuous scale: fractional severities, and `level` in a recipe file."""

import hashlib

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.errors import UsageError
from build_c.manifests.manifest import read_manifest
from build_c.recipes.corruptor import bind_kernel
from build_c.variants import Step
from tests.catalogue import IMAGE_RECIPES
from tests.corruptions.published import PublishedRng, golden
from tests.corruptions.test_goldens import assert_close
from tests.support import photo, run, shard_bytes

CCC = golden("ccc")
CASES = [
    (name, float(level), output)
    for name, outputs in CCC.items()
    if outputs.ndim == 4
    for level, output in zip(CCC["severities" if len(outputs) == 4 else "random_severities"], outputs, strict=True)
] + [("defocus_blur", 4.25, CCC["defocus_blur_even"])]
NEARLY_IDENTITY = {("defocus_blur", 0.25): 1, ("glass_blur", 0.25): 2}  # round-off decides the dropped fraction

PLUGIN = """import build_c
@build_c.corruption(value=[10, 20, 40], gain=[0.0, 1.0, 2.0], word=["a", "bb", "ccc"])
def paint(image, random, value, gain, word):
    assert type(value) is int
    image[:] = value, 100 * gain, len(word)
    return image
"""


@pytest.mark.parametrize(("name", "level", "theirs"), CASES, ids=[f"{name}-{level}" for name, level, _ in CASES])
def test_fractional_severities_are_those_of_ccc(name, level, theirs):
    ours = bind_kernel(build_c.get_recipe("imagenet"), Step(name, level))(CCC["input"], PublishedRng(int(4 * level)))
    if ours.shape != theirs.shape:
        ours = ours[np.ix_(CCC["probe"], CCC["probe"])]
    if (name, level) in NEARLY_IDENTITY:
        assert np.abs(ours.astype(int) - theirs).max() <= NEARLY_IDENTITY[name, level]
    else:
        assert_close(name, ours, theirs)


def test_every_scale_keeps_its_bytes():
    """Manifests store levels, so this digest never changes. The images are small, to try the kernels' edges too."""
    digest = hashlib.sha256()
    for recipe in IMAGE_RECIPES:
        for corruption in build_c.get_recipe(recipe).corruptions:
            for level in (1e-9, 0.05, 0.6, 2.3, 4.3, 7.7, 10) if corruption.scale.points else ():
                for image in (photo(21, 34), photo(2, 1)[..., 0]):
                    digest.update(build_c.corrupt(image, corruption.name, level, recipe=recipe, key="k").tobytes())
    assert digest.hexdigest()[:16] == "b6756ef1acc39ed7"


@pytest.mark.parametrize("recipe", ["imagenet", "imagecorruptions"])
def test_a_scale_goes_from_clean_through_the_severities_to_worse(recipe):
    image = photo(96, 96)
    for name in [each["name"] for each in build_c.list_corruptions(recipe=recipe) if each["group"] != "on request"]:
        at = {
            level: build_c.corrupt(image, name, level, recipe=recipe).astype(float)
            for level in (0, 0.01, 3, 3.0001, 5, 10)
        }
        change = {level: np.abs(each - image).mean() for level, each in at.items()}
        assert 0 == change[0] <= change[0.01] < 5 < change[5] < change[10], name
        assert np.array_equal(at[3], build_c.corrupt(image, name, np.float32(3), recipe=recipe))
        assert name in ("shot_noise", "glass_blur") or np.abs(at[3.0001] - at[3]).mean() < 1.5, name


@pytest.mark.parametrize(("level", "photons"), [(0.02, 3000), (0.7, 60 / 0.7), (2.5, 2 / (1 / 25 + 1 / 12))])
def test_shot_noise_has_the_variance_of_its_photons(level, photons):
    noisy = build_c.corrupt(np.full((200, 200, 3), 80, np.uint8), "shot_noise", level)
    assert noisy.std() == pytest.approx(np.sqrt(80 * 255 / photons), rel=0.02)
    assert noisy.mean() == pytest.approx(79.5, abs=0.5)


def test_a_transform_and_a_preview_take_levels(tmp_path):
    image = photo(20, 20)
    transform = build_c.Corrupt("contrast", [0.5, 7.25], seed=0)
    expected = {build_c.corrupt(image, "contrast", level).tobytes() for level in (0.5, 7.25)}
    assert {transform(image).tobytes() for _ in range(20)} == expected
    widths = []
    for levels in ("0.5,2.5", "0-10"):
        run("preview", "--corruptions", "contrast", "--severities", levels, "--out", tmp_path / "p.jpg")
        widths.append(Image.open(tmp_path / "p.jpg").width)
    assert widths[1] > 3 * widths[0]
    with pytest.raises(UsageError, match="0 to 10"):
        build_c.Corrupt("contrast", 10.5)
    with pytest.raises(UsageError, match="1 to 5"):
        build_c.build("demo", out=tmp_path / "out", severities="2.5")


def test_a_recipe_file_chooses_levels_and_a_manifest_rebuilds_them(own_images, write, tmp_path):
    text = 'base = "imagecorruptions"\n[contrast]\nLevel = [0, 2.5, 7.25]\n[paint]\nlevel = [1.5, 2.75]'
    options = {"source": own_images, "plugin": write("paint.py", PLUGIN), "workers": 1}
    recipe = write("r.toml", text)
    out = build_c.build(
        "folder", out=tmp_path / "out", recipe=recipe, corruptions="contrast,paint", format="png", **options
    )
    manifest = read_manifest(out / "manifest.json")
    assert [each.severity for each in manifest.variants] == [0, 1, 2, 3, 1, 2]
    assert manifest.format_version == 4
    assert build_c.info(out)["altered_recipe"]
    clean = build_c.load(out, "clean", 0)[0][1]
    for severity, level in enumerate((0, 2.5, 7.25), 1):
        expected = build_c.corrupt(clean, "contrast", level, recipe="imagecorruptions")
        assert np.array_equal(build_c.load(out, "contrast", severity)[0][1], expected)
    painted = [np.asarray(build_c.load(out, "paint", severity)[0][1])[0, 0].tolist() for severity in (1, 2)]
    assert painted == [[15, 50, 2], [35, 175, 3]]
    assert shard_bytes(build_c.reproduce(out, out=tmp_path / "again", **options)) == shard_bytes(out)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ("[fog]\nlevel = [1, 11]", "0 to 10"),
        ("[fog]\nlevel = [1, 2]\nstrength = 2", "strength"),
        ("[paint]\nlevel = [0.5, 2]", "1 to 3"),
        ("[greyscale]\nlevel = 1", "greyscale"),
    ],
)
def test_a_wrong_level_is_refused(write, table, named):
    recipe, plugin = write("r.toml", f'base = "imagenet"\n{table}'), write("paint.py", PLUGIN)
    assert named in run("list", "--recipe", recipe, "--plugin", plugin, status=2).err
