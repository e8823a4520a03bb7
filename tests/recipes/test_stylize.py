import hashlib
import io
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.corruptions.stream import Stream
from build_c.corruptions.stylize import DECODER, ENCODER, state_dict_shapes, stylize, transfer
from build_c.errors import BuildCError, UsageError
from build_c.manifests.manifest import read_manifest
from build_c.recipes.registry import BUILT_IN
from build_c.recipes.selection import select_variants
from build_c.recipes.stylize import decode_painting, load_paintings, load_weights
from tests.sources.forms import encoded
from tests.support import photo, samples_in


def paint(folder, names):
    """Each is of one level: ten times its place in `names`."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), 10 * number).save(folder / name, "PNG")
    return folder


def levels_chosen(paintings):
    return [int(paintings.choose(Stream(0, "stylize", 1, str(key))).max()) for key in range(30)]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def weights(torch, tmp_path_factory):
    """The golden's stand-ins, in the format that the published files have."""
    folder = tmp_path_factory.mktemp("weights")
    for name, layers, channels, first_seed in ("vgg_normalised.pth", ENCODER, 3, 0), ("decoder.pth", DECODER, 512, 100):
        state = {}
        for layer in layers:
            random, shape = (
                np.random.RandomState(first_seed + layer.number),
                state_dict_shapes(layers, channels)[f"{layer.number}.weight"],
            )
            weight, bias = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape), random.normal(0, 0.05, shape[0])
            if layer is DECODER[-1]:
                weight, bias = weight * 0.1, bias + 0.5
            state |= {f"{layer.number}.weight": weight, f"{layer.number}.bias": bias}
        state = {key: torch.from_numpy(value).float() for key, value in state.items()}
        torch.save(state, folder / name, _use_new_zipfile_serialization=False)
    return folder


def test_only_the_imagenet_recipe_has_it_and_only_on_request():
    [recipe] = (each for each in BUILT_IN if "stylize" in each.by_name)
    assert recipe.name == "imagenet"
    assert "stylize" not in {variant.corruption for variant in select_variants(recipe, "all", None)}
    assert list(map(str, select_variants(recipe, "stylize", "2-5"))) == ["clean/0", "stylize/1"]


def test_a_painting_is_its_central_square():
    wide, file = np.zeros((300, 500, 3), np.uint8), io.BytesIO()
    wide[:, 100:400] = square = photo(300, 300)
    Image.fromarray(wide).save(file, "PNG")
    expected = Image.fromarray(square).resize((224, 224), Image.Resampling.LANCZOS)
    assert np.array_equal(decode_painting(file.getvalue()), expected)


@pytest.mark.parametrize("shape", [(1, 1), (100, 300), (223, 40)])
def test_a_small_painting_is_enlarged(shape):
    assert np.array_equal(decode_painting(encoded(np.full(shape, 77, np.uint8))), np.full((224, 224, 3), 77))


def test_paintings_are_the_same_however_a_file_system_keeps_them(tmp_path):
    linux = load_paintings(paint(tmp_path / "a", ["f.png", "\u00e9.png", "sub/1.JPG"]))
    mac = paint(tmp_path / "b", ["f.png", "e\u0301.png", "sub/1.JPG", "._f.png", "notes.txt"])
    (mac / "sub/loop").symlink_to(mac)
    mac = load_paintings(mac)
    assert linux.hashes == mac.hashes != load_paintings(paint(tmp_path / "c", ["1.png", "2.png", "3.png"])).hashes
    assert levels_chosen(linux.value) == levels_chosen(mac.value)
    assert set(levels_chosen(mac.value)) == {0, 10, 20}
    assert b"f.png" not in pickle.dumps(mac.value)


def test_a_cut_painting_is_named_and_another_used(tmp_path):
    Image.fromarray(photo(90, 90)).save(paint(tmp_path, ["a.png", "b.png"]) / "cut.jpg")
    os.truncate(tmp_path / "cut.jpg", 1000)
    with pytest.warns(build_c.BuildCWarning, match="cut.jpg") as caught:
        assert set(levels_chosen(load_paintings(tmp_path).value)) == {0, 10}
    assert len(caught) == 1


def test_wrong_paintings_are_refused(tmp_path):
    for folder in None, tmp_path, tmp_path / "absent":
        with pytest.raises(UsageError, match="painter-by-numbers"):
            load_paintings(folder)
    found = load_paintings(paint(tmp_path, ["a.png"])).value
    (tmp_path / "page.jpg").write_text("<html>")
    with pytest.raises(UsageError, match=r"page\.jpg"):
        load_paintings(tmp_path)
    with pytest.raises(BuildCError, match=tmp_path.name):
        levels_chosen(found)


def test_missing_weights_say_where_they_are_published(tmp_path):
    for folder in None, tmp_path:
        with pytest.raises(UsageError, match=r"curl .*pytorch-AdaIN/releases/download"):
            load_weights(folder)


@pytest.mark.torch
def test_the_authors_output_within_one_level(weights):
    golden = np.load(Path(__file__).with_name("goldens") / "stylize.npz")
    result = transfer(golden["content"], golden["style"], *load_weights(weights).value.tensors())
    assert np.abs(result.astype(int) - golden["output"]).max() <= 1


@pytest.mark.torch
def test_wrong_weights_are_refused_and_never_run(torch, weights, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    shutil.copy(weights / "vgg_normalised.pth", tmp_path)
    for state, message in (
        ({"1.weight": Code()}, "without running code"),
        ([1], "no tensor 1.weight"),
        ({"1.weight": torch.zeros(3)}, r"shape \(3,\), not \(256, 512, 3, 3\)"),
        ({"1.weight": torch.full((256, 512, 3, 3), torch.nan)}, "finite"),
    ):
        torch.save(state, tmp_path / "decoder.pth", _use_new_zipfile_serialization=False)
        with pytest.raises(UsageError, match=f"decoder.pth .*{message}.*\n.*pytorch-AdaIN"):
            load_weights(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.torch
def test_forked_workers_give_this_process_its_own_result(torch, weights, own_images, tmp_path):
    styles, threads = tmp_path / "styles", torch.get_num_threads()
    styles.mkdir()
    Image.fromarray(photo(50, 60, 9)).save(styles / "a.png")
    files = {"paintings": load_paintings(styles).value, "weights": load_weights(weights).value}
    torch.ones(2000, 2000).sum()  # starts the threads that a fork does not take along
    options = {"corruptions": "stylize", "format": "png", "limit": 2, "shard_size": 1, "workers": 2}
    out = build_c.build(
        "folder", source=own_images, out=tmp_path / "out", styles=styles, style_weights=weights, **options
    )
    clean, stored = (np.array(Image.open(io.BytesIO(samples_in(out, v)[0]["png"]))) for v in ("clean/0", "stylize/1"))
    assert np.array_equal(stylize(clean, Stream(0, "", 1, ""), **files), stored)
    assert stylize(clean[:1, :3, :1], Stream(0, "", 1, ""), **files).shape == (1, 3, 1)
    assert torch.get_num_threads() == threads

    settings = read_manifest(out / "manifest.json").settings
    assert settings.machine_dependent == ("stylize",)
    assert settings.assets.keys() == {"paintings", "vgg_normalised.pth", "decoder.pth"}
    assert settings.assets["decoder.pth"] == hashlib.sha256((weights / "decoder.pth").read_bytes()).hexdigest()
