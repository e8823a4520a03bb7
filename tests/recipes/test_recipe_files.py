import io

import msgspec
import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.errors import BuildCError, UsageError
from build_c.manifests.manifest import read_manifest
from build_c.recipes.recipe_files import load_recipe, recipe_from_manifest
from build_c.recipes.registry import get_recipe
from tests.support import run, samples_in, shard_bytes

BASE = 'base = "imagenet"\n'
GENTLE = BASE + "[contrast]\nfactor = [1, 0, 0.5, 0.25, 0.1]\n[spatter]\nkind = 'mud'\n"


@pytest.fixture(scope="module")
def gentle(own_images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gentle")
    (folder / "r.toml").write_text(GENTLE)
    options = {"corruptions": "contrast", "severities": "1,2", "format": "png", "workers": 1}
    out = build_c.build("folder", source=own_images, out=folder / "out", recipe=folder / "r.toml", **options)
    (folder / "r.toml").unlink()
    return out


def test_the_parameters_reach_the_pixels(gentle):
    clean, same, flat = (
        np.asarray(Image.open(io.BytesIO(samples_in(gentle, variant)[0]["png"])), int)
        for variant in ("clean/0", "contrast/1", "contrast/2")
    )
    assert np.abs(same - clean).max() <= 1
    assert np.abs(flat - clean.mean((0, 1))).max() <= 1


def test_a_corruption_has_as_many_severities_as_its_lists_have_values(own_images, write, tmp_path):
    recipe = write(
        "r.toml", BASE + "[contrast]\nfactor = [1, 0.8, 0.6, 0.4, 0.2, 0.1, 0]\n[brightness]\nshift = [0, 1]"
    )
    options = {"source": own_images, "format": "png", "keep_size": True, "workers": 1}
    out = build_c.build("folder", out=tmp_path / "out", recipe=recipe, corruptions="brightness,contrast", **options)
    manifest = read_manifest(out / "manifest.json")
    assert [each.severity for each in manifest.variants] == [0, 1, 2, *range(1, 8)]
    assert all(np.ptp(image, axis=(0, 1)).max() == 0 for _, image, _ in build_c.load(out, "contrast", 7))
    again = build_c.reproduce(out, source=own_images, out=tmp_path / "again", severities="6-7", workers=1)
    assert len(shard_bytes(again)) == 6
    assert shard_bytes(again).items() <= shard_bytes(out).items()
    with pytest.raises(UsageError, match="1 to 7"):
        build_c.build("folder", out=tmp_path / "other", recipe=recipe, severities=8, **options)


def test_a_rebuild_needs_no_file(gentle, own_images, tmp_path):
    build_c.reproduce(gentle, source=own_images, out=tmp_path / "again", workers=1)
    assert shard_bytes(tmp_path / "again") == shard_bytes(gentle)


@pytest.mark.parametrize(
    "edit", [{"fog": {"map_size": 3}}, {"fog": {"decay": (1, 2)}}, {"glass_blur": {"as_mnist": True}}, {"rain": {}}]
)
def test_a_manifest_is_checked_like_a_file(gentle, edit):
    manifest = read_manifest(gentle / "manifest.json")
    settings = msgspec.structs.replace(manifest.settings, parameters=manifest.settings.parameters | edit)
    with pytest.raises(BuildCError, match=next(iter(edit))):
        recipe_from_manifest(msgspec.structs.replace(manifest, settings=settings))


@pytest.mark.parametrize(
    "text", ["", "[fog]", "[snow]\nsigma = 0.3", "[fog]\nmap_size = [256, 256, 256, 256, 256.0]", "[greyscale]"]
)
def test_a_file_that_changes_nothing_is_its_base(write, text):
    assert load_recipe(str(write("r.toml", BASE + text))) is get_recipe("imagenet")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GENTLE, "utf-8-sig"),
        (GENTLE.replace("\n", "\r\n"), "utf-16"),
        ("# café\n" + GENTLE, "cp1252"),
        (GENTLE.upper(), "utf-8"),
        (GENTLE.replace("[1,", "[1.0,").replace("'mud'", str(["mud"] * 5)), "utf-8"),
    ],
)
def test_files_as_people_save_them(write, text, encoding):
    saved = build_c.list_corruptions(recipe=write("R.TOML", text, encoding))
    plain = build_c.list_corruptions(recipe=write("p.toml", GENTLE))
    assert repr(saved) == repr(plain) != repr(build_c.list_corruptions())


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[fog]\ndecay = 2", 'base = "imagenet"'),
        ("base = 1", "base"),
        ('base = "imagenet-p"', "'imagenet-p'"),
        (BASE + "[fog\n", "line 2"),
        (BASE + "[fogg]\ndecay = 2", "'fogg'.*'fog'"),
        (BASE + "[fog]\ndecai = 2", "'decai'.*strength, decay, map_size"),
        (BASE + "fog = 2", r"\[fog\]"),
        (BASE + "[fog]\ndecay = 2\nDecay = 3", "'Decay'"),
        (BASE + "[greyscale]\namount = 1", "greyscale"),
        (BASE + "[fog]\ndecay = [2, 3]", "fog.strength"),
        (BASE + "[fog]\ndecay = [2, 3, 4, 11, 5]", "fog.decay.*1 to 10.*11"),
        *((BASE + f"[fog]\ndecay = {bad}", "fog.decay") for bad in ("nan", "true", "'2'", "{}", "0x" + "f" * 9000)),
        (BASE + f"[contrast]\nfactor = {[1] * 100}", "contrast.factor.*99"),
        (BASE + "[fog]\nmap_size = 100", "fog.map_size.*2, 4, 8"),
        (BASE + "[glass_blur]\nreach = 1.5", "glass_blur.reach"),
        (BASE + "[spatter]\nkind = 'oil'", "spatter.kind.*'water', 'mud'"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_wrong_file_is_refused_with_the_key_and_the_choices(write, text, named):
    with pytest.raises(ValueError, match=f"r.toml.*{named}"):
        build_c.list_corruptions(recipe=write("r.toml", text))


def test_a_missing_file_is_not_taken_for_a_name():
    assert "imagenet" not in run("list", "--recipe", "r.toml", status=2).err
    assert "'cifar'" in run("list", "--recipe", "cifra", status=2).err
