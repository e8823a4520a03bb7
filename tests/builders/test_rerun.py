"""Running a build again in a folder that holds one, and rebuilding from a manifest."""

import shutil
from functools import partial
from pathlib import Path

import msgspec
import pytest
from huggingface_hub import DatasetCard
from PIL import Image

import build_c
from build_c import BuildCError, BuildCWarning
from build_c.builders import encoding
from build_c.builders.job import BuildJob
from build_c.manifests.manifest import read_manifest
from tests.builders.running import files, write_times
from tests.conftest import BUILT_OPTIONS
from tests.support import photo, run, samples_in, shard_bytes

FIRST = "n01440764/ILSVRC2012_val_00000001.JPEG"
SOURCE_CHANGES = {
    "pixels": lambda source: Image.fromarray(photo(48, 64, 99)).save(source / FIRST),
    "11 images": lambda source: (source / FIRST).unlink(),
    "13 images": lambda source: shutil.copy(source / FIRST, source / "n02123045/new.JPEG"),
    "00000001": lambda source: (source / FIRST).write_bytes(b""),
}
PLUGIN = """import build_c, pathlib
calls = []
@build_c.corruption
def rain(image, random):
    calls.append(1)
    assert len(calls) <= {good_calls}
    return image // 2
"""


def again(source, out, **changes):
    return build_c.build(**{"source": source, "out": out, "workers": 1, **BUILT_OPTIONS, **changes})


def interrupted(source, out, **changes):
    """Press Ctrl-C when the first task is saved."""

    def save_and_stop(job, result, save=BuildJob.save):
        save(job, result)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(BuildJob, "save", save_and_stop)
        again(source, out, **changes)
    return Path(out)


def test_a_finished_build_is_left_alone(photos, copy):
    before = write_times(copy)
    again(photos, copy)
    assert write_times(copy) == before


def test_damage_is_repaired_and_nothing_else_is_touched(photos, built, copy):
    damaged = copy / "data/contrast/3/00001.tar"
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"x")
    (copy / "data/clean/0/00002.tar").unlink()
    for name in ("SHA256SUMS", "README.md", "croissant.json", "_info.json", "preview.jpg"):
        (copy / name).write_bytes((copy / name).read_bytes()[:90])
    before = write_times(copy / "data")
    again(photos, copy)
    assert files(copy) == files(built)
    assert {path for path, time in before.items() if path.stat().st_mtime_ns != time} == {damaged}


def test_a_damaged_manifest_is_named_and_nothing_is_changed(photos, copy):
    (copy / "manifest.json").write_bytes((copy / "manifest.json").read_bytes()[:999])
    before = files(copy)
    with pytest.raises(BuildCError, match=r"manifest\.json"):
        again(photos, copy)
    assert files(copy) == before


def test_more_variants_end_like_one_build(photos, copy):
    before = write_times(copy / "data")
    again(photos, copy, corruptions="fog")
    again(photos, copy, corruptions="fog,contrast,gaussian_noise", severities=2, shard_size=None)
    assert before.items() <= write_times(copy / "data").items()
    assert files(copy) == files(again(photos, "at-once", corruptions="fog,contrast,gaussian_noise", severities="1-3"))


@pytest.mark.parametrize("state", ["finished", "interrupted"])
def test_other_settings_are_refused_by_name(state, photos, copy):
    out = copy if state == "finished" else interrupted(photos, "out")
    before = files(out)
    for change, named in [
        ({"seed": 1}, "seed 0"),
        ({"format": "png"}, "format jpeg"),
        ({"limit": 3}, "limit none"),
        ({"resolution": 64}, "recipe imagenet"),
    ]:
        with pytest.raises(ValueError, match=named):
            again(photos, out, **change)
    assert files(out) == before


def test_another_recipe_is_named_although_it_lacks_the_folders_corruptions(photos):
    build_c.build("folder", source=photos, recipe="mnist", corruptions="stripe", workers=1)
    with pytest.raises(BuildCError, match="recipe mnist"):
        build_c.build("folder", source=photos, corruptions="contrast")


@pytest.mark.parametrize("named", SOURCE_CHANGES)
def test_a_changed_source_is_refused(named, photos, built, copy):
    source = shutil.copytree(photos, Path("source"))
    unfinished = interrupted(source, "unfinished", shard_size=12)
    SOURCE_CHANGES[named](source)
    with pytest.raises(BuildCError, match=named):
        again(source, copy, corruptions="fog")
    assert files(copy) == files(built)
    with pytest.raises(BuildCError, match=named):
        again(source, unfinished, shard_size=12)
    with pytest.raises(BuildCError, match=named):
        build_c.reproduce(built, source=source, out="rebuilt", workers=1)
    assert not Path("rebuilt").exists()


def test_an_interrupted_build_keeps_its_work_whatever_the_rerun_names(photos, built):
    out = interrupted(photos, "out")
    first = {path: time for path, time in write_times(out / "data").items() if path.stem == "00000"}
    again(photos, out, corruptions="contrast")
    assert files(out) == files(built)
    assert len(first) == 5
    assert first.items() <= write_times(out / "data").items()


def test_a_damaged_checkpoint_is_done_again(photos, built):
    for path in interrupted(photos, "out").glob(".build-c/checkpoints/*"):
        path.write_bytes(path.read_bytes()[:20])
    assert files(again(photos, "out")) == files(built)


def test_a_build_that_skipped_an_image_may_be_stopped_while_it_ends(photos, monkeypatch):
    source = shutil.copytree(photos, Path("source"))
    (source / FIRST).write_bytes(b"")
    with monkeypatch.context() as patch, pytest.raises(TypeError):  # noqa: PT012
        patch.setattr("build_c.builders.destinations.Folder._end", None)
        again(source, "out", skip_bad=True)
    assert build_c.verify(again(source, "out", skip_bad=True))


@pytest.mark.parametrize("good_calls", [0, 23])
def test_a_plugin_that_fails_never_spoils_a_dataset(good_calls, photos, built, copy):
    plugin = Path("rain.py")
    plugin.write_text(PLUGIN.format(good_calls=good_calls))
    with pytest.raises(BuildCError, match="rain"):
        again(photos, copy, plugin=plugin, corruptions="rain")
    plugin.write_text(PLUGIN.format(good_calls=1000))
    if good_calls:  # a task finished, and two versions must not be mixed
        with pytest.raises(ValueError, match="plugin for rain"):
            again(photos, copy, plugin=plugin, corruptions="rain")
        again(photos, copy)
    assert files(copy) == files(built)
    assert len(samples_in(again(photos, copy, plugin=plugin, corruptions="rain"), "rain/1")) == 12


def test_a_manifest_is_reproduced_in_part_and_then_whole(photos, built):
    common = "reproduce", built / "manifest.json", "--source", photos, "--out", "out", "--workers", 1
    run(*common, "--corruptions", "contrast", "--severities", 3)
    assert build_c.verify("out").digest == build_c.verify(built).digest
    assert len(shard_bytes("out")) == build_c.verify("out").shards == 6
    run(*common)
    assert files(Path("out")) == files(built)


def test_a_manifest_alone_is_built_and_then_filled(built, photos):
    out = again(photos, "out", manifest_only=True)
    assert (out / "manifest.json").read_bytes() == (built / "manifest.json").read_bytes()
    assert (build_c.info(out)["format_version"], build_c.verify(out).ok, build_c.verify(out).shards) == (1, True, 0)
    assert not (out / "data").exists()
    with pytest.raises(ValueError, match="build-c reproduce"):
        build_c.load(out, "clean")
    assert files(build_c.reproduce(out, source=photos, out=out, workers=1)) == files(built)
    with pytest.raises(ValueError, match="manifest-only"):
        again(photos, out, manifest_only=True)
    assert files(out) == files(built)


def test_a_build_that_skipped_an_image_is_reproduced_with_or_without_it(photos):
    source = shutil.copytree(photos, Path("source"))
    (source / FIRST).write_bytes(b"")
    first = again(source, "first", skip_bad=True)
    (source / FIRST).unlink()
    for number, other in enumerate((source, photos)):
        assert files(build_c.reproduce(first, source=other, out=str(number), workers=1)) == files(first)
    with pytest.raises(BuildCError, match="00000001"):
        again(photos, first)


@pytest.mark.parametrize("field", ["format_version", "data_version"])
def test_a_manifest_from_a_later_version_is_refused(field, photos, built):
    later = msgspec.structs.replace(read_manifest(built / "manifest.json"), data_version=9).sealed()
    Path("later.json").write_bytes(msgspec.structs.replace(later, **{field: 9}).encode())
    assert f"{field} 9" in run("reproduce", "later.json", "--source", photos, status=1).err
    assert list(Path().iterdir()) == [Path("later.json")]


def test_another_encoder_is_announced_and_told_from_other_pixels(photos, built, monkeypatch):
    monkeypatch.setitem(encoding.ENCODERS, "jpeg", partial(encoding.encode_jpeg, quality=84))
    with pytest.warns(BuildCWarning, match="JPEG encoding"):
        other = again(photos, "other")
    assert "encoding" in run("verify", other, "--against", built, "--json", status=1).json["problems"][0]
    with pytest.raises(BuildCError, match="encoding"):
        build_c.reproduce(built, source=photos, out="rebuilt", workers=1)


def test_another_kernel_or_source_is_told_apart(photos, built, monkeypatch):
    SOURCE_CHANGES["pixels"](source := shutil.copytree(photos, Path("source")))
    assert "source:" in build_c.verify(again(source, "other-source"), against=built).problems[0]
    monkeypatch.setattr("build_c.corruptions.colour.contrast", lambda image, *_, **__: image)
    with pytest.warns(BuildCWarning, match="contrast"):
        other = again(photos, "other-kernel")
    assert "contrast/1, contrast/3: the pixels" in build_c.verify(other, against=built).problems[0]


def test_the_cards_words_change_no_shard_and_no_digest_and_stay_text(photos, built, copy):
    title, author = 'no: "50% [x](y)" {\\bf <b>', "Müller & Co. and } Sons"
    Path("about.txt").write_text("---\nFirst ![a](b)\r\n\r\n# Second", "utf-16")
    before = write_times(copy / "data")
    again(photos, copy, title=title, license="CC BY 4.0", author=[author, "Ng, A."], description="about.txt")
    again(photos, copy)
    assert (write_times(copy / "data"), build_c.verify(copy)) == (before, build_c.verify(built))
    assert build_c.info(copy)["format_version"] == 2
    card = DatasetCard.load(copy / "README.md")
    assert (card.data.pretty_name, card.data.license) == (title, "cc-by-4.0")
    assert "First !\\[a\\](b)\n\n\\# Second" in card.text
    assert r"author = {{Müller \& Co. and \textbraceright{} Sons} and Ng, A.}" in card.text
    assert r'{{no: "50\% [x](y)" \textbraceleft{}\textbackslash{}bf \textless{}b\textgreater{}}}' in card.text
