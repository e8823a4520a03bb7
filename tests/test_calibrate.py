"""`calibrate`: the values that it reports are those of a build or an evaluation from its file."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage.metrics import structural_similarity

import build_c
from tests.support import photo, run

pytestmark = pytest.mark.filterwarnings("ignore:These targets were not met")

# Each blacks out a fraction of the image. `drawn` notes a random number for each image.
PLUGIN = """import build_c
def cover(image, fraction):
    image.reshape(-1, 3)[: round(fraction * image.size / 3)] = 0
    return image
@build_c.corruption(fraction=[0.02, 0.6, 0.05, 0.3, 0.7])
def uneven(image, random, fraction):
    with open("drawn", "a") as file:
        print(image.sum(), random.integers(2**32), file=file)
    return cover(image, fraction)
@build_c.corruption(rows=[1, 2, 3])
def steps(image, random, rows):
    return cover(image, rows / 10)
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrate") / "images"
    folder.mkdir()
    for number in range(8):
        picture = Image.fromarray(photo(32, 40 + number % 2, 5 * number))
        picture.convert("RGB" if number else "L").save(folder / f"{number}.jpg")
    return folder


def ssim(first, second):
    return structural_similarity(first, second, channel_axis=2 if first.ndim == 3 else None)


@pytest.mark.parametrize(
    ("recipe", "corruptions", "options"),
    [
        (None, "gaussian_noise,contrast", {}),
        ("imagenet", "fog", {"keep_size": True, "seed": 3}),
        ("cifar-c-bar", "brownish_noise", {}),
    ],
)
def test_a_build_has_the_ssim_that_was_reported(images, recipe, corruptions, options):
    options = {"source": images, "corruptions": corruptions, "workers": 1, **options}
    result = build_c.calibrate(ssim=[0.5, 0.85, 0.7], out="r.toml", recipe=recipe, **options)
    built = build_c.build("folder", recipe="r.toml", out="built", **options)
    clean = [image for _, image, _ in build_c.load(built, "clean", 0)]
    for name, rows in result["corruptions"].items():
        assert [row["target"] for row in rows] == [0.85, 0.7, 0.5]
        assert tomllib.loads(Path("r.toml").read_text("utf-8"))[name]["level"] == [row["level"] for row in rows]
        for row in rows:
            values = list(map(ssim, clean, (image for _, image, _ in build_c.load(built, name, row["severity"]))))
            assert row["value"] == pytest.approx(np.mean(values), abs=1e-9)
            assert row["margin"] == pytest.approx(2.365 * np.std(values, ddof=1) / 8**0.5, rel=1e-3)
            assert abs(row["value"] - row["target"]) < 2 * row["margin"]  # the search had other random numbers
    assert "0.85, 0.7, 0.5, on 8 images of images" in (built / "README.md").read_text("utf-8")


def test_a_copy_has_the_ssim_that_was_reported(images):
    options = {"source": images, "images": "*.jpg", "quality": 60, "corruptions": "impulse_noise", "workers": 1}
    rows = build_c.calibrate(ssim=[0.8, 0.6], out="r.toml", **options)["corruptions"]["impulse_noise"]
    copy = build_c.build("corrupt", recipe="r.toml", out="copy", **options)
    for row in rows:
        pairs = [(file, copy / f"data/impulse_noise/{row['severity']}" / file.name) for file in images.iterdir()]
        values = [ssim(*(np.asarray(Image.open(file)) for file in pair)) for pair in pairs]
        assert row["value"] == pytest.approx(np.mean(values), abs=1e-9)


def test_the_same_call_gives_the_same_file_and_a_base_file_is_kept(images):
    Path("base.toml").write_text('base = "cifar"\n[frost]\ntexture_scale = 0.5\n[contrast]\nfactor = [0.9, 0.8]')
    call = "calibrate", "--source", images, "--ssim", "90%, 70%", "--recipe", "base.toml", "--corruptions", "frost"
    assert "frost" in run(*call, "--out", "a.toml", "--workers", 1, "--plot", "curves.svg").out
    assert run(*call, "--out", "b.toml", "--workers", 3, "--json").json["measure"] == "SSIM"
    assert Path("a.toml").read_bytes() == Path("b.toml").read_bytes()
    written = tomllib.loads(Path("a.toml").read_text("utf-8"))
    assert (written["base"], written["frost"]["texture_scale"]) == ("cifar", 0.5)
    assert written["contrast"] == {"factor": [0.9, 0.8]}
    assert "frost" in Path("curves.svg").read_text("utf-8")


def test_the_first_crossing_counts_and_a_miss_is_named(images):
    Path("plugin.py").write_text(PLUGIN)
    with pytest.warns(build_c.BuildCWarning, match=r"uneven 0.01 \(nearest 0.[12]\d+\); steps"):
        result = build_c.calibrate(
            source=images, ssim="0.8,0.6,0.33,0.01", out="r.toml", plugin="plugin.py", corruptions="plugin", workers=1
        )
    uneven, steps = result["corruptions"].values()
    assert [(int(row["level"]), row["met"]) for row in uneven] == [(1, True), (1, True), (4, True), (5, False)]
    assert [round(row["level"]) for row in steps] == [1, 2, 3]  # there is no fourth image
    assert Path("r.toml").read_text("utf-8").count("NOT MET") == 2 + sum(not row["met"] for row in steps)
    # The search uses one severity's random numbers. Only the result is measured with those of the others.
    drawn = Path("drawn").read_text().splitlines()
    assert len(set(drawn)) > 4 * 8
    assert len(set(drawn[: -4 * (8 + 1)])) == 8


def write_squares(count=24):
    """A grey square on black, each of another brightness, with its class, box and mask."""
    boxes = []
    for number in range(count):
        mask = np.zeros((16, 16), np.uint8)
        mask[4:12, 4:12] = 1
        for folder, pixels in (("squares/square", mask * (70 + 7 * number)), ("masks/square", mask)):
            Path(folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(f"{folder}/{number}.png")
        boxes.append({"id": number + 1, "image_id": number, "category_id": 1, "bbox": [4, 4, 8, 8], "area": 64})
    Path("squares/classnames.txt").write_text("nothing\nsquare\n")
    files = [{"id": number, "file_name": f"{number}.png", "width": 16, "height": 16} for number in range(count)]
    categories = [{"id": 1, "name": "square"}]
    Path("boxes.json").write_text(json.dumps({"images": files, "annotations": boxes, "categories": categories}))


def sees(batch):
    return batch[..., 0] - batch[:, :1, :1, 0].astype(int) > 50


MODELS = {
    "accuracy": (lambda batch: np.eye(2)[sees(batch)[:, 8, 8].astype(int)], {"source": "squares"}),
    "miou": (lambda batch: sees(batch).astype(int), {"source": "squares", "masks": "masks"}),
    "ap": (
        lambda batch: [
            {"boxes": [[4, 4, 4 + 8 * hit, 12]], "scores": [hit], "labels": [1]} for hit in 1.0 * sees(batch)[:, 8, 8]
        ],
        {"source": "squares/square", "annotations": "boxes.json", "suite": "coco", "format": "png"},
    ),
}


@pytest.mark.parametrize("metric", MODELS)
def test_an_evaluation_retains_what_was_reported(metric):
    write_squares()
    (function, source), shown = MODELS[metric], []

    def model(batch):
        shown.append(len(batch))
        return function(batch)

    options = {"suite": "folder", "corruptions": "contrast", "workers": 1, **source}
    result = build_c.calibrate(model=model, retain=[0.9, 0.75, 0.6], out="r.toml", **options)
    calibrating = sum(shown)
    build_c.evaluate(model, recipe="r.toml", out="results.csv", **options)
    assert calibrating <= 4 * (sum(shown) - calibrating)
    clean, *values = pd.read_csv("results.csv").sort_values("severity")[metric]
    rows = result["corruptions"]["contrast"]
    assert [row["value"] for row in rows] == pytest.approx(np.divide(values, clean), abs=1e-4)
    assert all(abs(row["value"] - row["target"]) < 0.1 < 2 * row["margin"] < 0.6 for row in rows)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("", "--ssim"),
        ("--retain 0.9,0.5", "--model"),
        ("--ssim 90,50", "--ssim"),
        ("--ssim 0.9,0.9", "--ssim"),
        ("--ssim 0.9,0.5 --batch-size 4", "--batch-size"),
        ("--ssim 0.9,0.5 --corruptions fog+snow", "--corruptions"),
        ("--ssim 0.9,0.5 --plot curves.txt", "--plot"),
        ("--ssim 0.9,0.5 --suite imagenet-p", "--suite"),
        ("--ssim 0.9,0.5 --out own.toml", "own.toml"),
        ("--retain 0.9,0.5 --model models.py:model", "labels"),
    ],
)
def test_a_wrong_call_is_refused(images, call, named):
    Path("own.toml").write_text('base = "cifar"')
    assert named in run("calibrate", "--source", images, "--out", "r.toml", *call.split(), status=2).err
    assert [path.name for path in Path().glob("*.toml")] == ["own.toml"]
