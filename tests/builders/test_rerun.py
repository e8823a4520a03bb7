"""Running a build again in a folder that holds one, and rebuilding from a manifest."""

import json
import shutil

import msgspec
import pytest
from huggingface_hub import DatasetCard
from PIL import Image

import build_c
from build_c.builders.build import reproduce
from build_c.builders.storage import encoding
from build_c.errors import BuildCError
from build_c.manifests.manifest import read_manifest
from tests.builders.running import files
from tests.conftest import BUILT_OPTIONS
from tests.support import photo, run_cli, shard_bytes

FIRST = "n01440764/ILSVRC2012_val_00000001.JPEG"
SOURCE_CHANGES = {
    "pixels of .*00000001": lambda source: Image.fromarray(photo(48, 64, 99)).save(source / FIRST),
    "11 images instead of 12": lambda source: (source / FIRST).unlink(),
    "13 images instead of 12": lambda source: shutil.copy(source / FIRST, source / "n02123045/new.JPEG"),
    "00000001.* cannot be read": lambda source: (source / FIRST).write_bytes(b""),
}


def stamps(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()}


def again(source, out, **changes):
    return build_c.build(**{"source": source, "out": out, "workers": 1, **BUILT_OPTIONS, **changes})


def test_a_finished_build_is_left_alone(photos, copy, capsys):
    before = stamps(copy)
    again(photos, copy)
    assert stamps(copy) == before
    assert "Nothing to build" in capsys.readouterr().err


def test_damage_is_repaired_and_nothing_else_is_touched(photos, built, copy):
    damaged = copy / "data/contrast/3/00001.tar"
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"x")
    (copy / "data/clean/0/00002.tar").unlink()
    before = stamps(copy / "data")
    again(photos, copy)
    assert files(copy) == files(built)
    assert {path for path, stamp in before.items() if path.stat().st_mtime_ns != stamp} == {damaged}


def test_a_damaged_checksum_file_is_repaired(photos, built, copy):
    (copy / "SHA256SUMS").write_text("")
    again(photos, copy)
    assert files(copy) == files(built)


def test_more_variants_are_added_to_the_same_end_as_one_build(photos, copy, tmp_path):
    before = stamps(copy / "data")
    again(photos, copy, corruptions="fog")
    again(photos, copy, corruptions="fog,contrast,gaussian_noise", severities=2, shard_size=None)
    assert before.items() <= stamps(copy / "data").items()
    at_once = again(photos, tmp_path / "at-once", corruptions="fog,contrast,gaussian_noise", severities="1-3")
    assert files(copy) == files(at_once)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed 0 instead of 1"),
        ({"format": "png"}, "format jpeg instead of png"),
        ({"limit": 3}, "limit none instead of 3"),
        ({"resolution": 64}, "recipe imagenet instead of tiny"),
    ],
)
def test_other_settings_are_refused_by_name(change, message, photos, built, copy):
    with pytest.raises(BuildCError, match=message):
        again(photos, copy, **change)
    assert files(copy) == files(built)


@pytest.mark.parametrize("message", SOURCE_CHANGES)
def test_a_changed_source_is_refused_by_name(message, photos, built, copy, tmp_path):
    SOURCE_CHANGES[message](source := shutil.copytree(photos, tmp_path / "source"))
    with pytest.raises(BuildCError, match=f"source has changed.*{message}"):
        again(source, copy, corruptions="fog")
    assert files(copy) == files(built)
    with pytest.raises(BuildCError, match="different source"):
        reproduce(read_manifest(built / "manifest.json"), source=source, out=tmp_path / "rebuilt", workers=1)
    assert not (tmp_path / "rebuilt").exists()


def test_a_manifest_is_reproduced_in_part_and_then_whole(photos, built, tmp_path):
    common = "reproduce", built / "manifest.json", "--source", photos, "--out", tmp_path
    assert "identical" in run_cli(*common, "--corruptions", "contrast", "--severities", 3).stderr
    assert build_c.verify(tmp_path).digest == build_c.verify(built).digest
    assert len(shard_bytes(tmp_path)) == build_c.verify(tmp_path).shards == 6
    assert run_cli(*common).returncode == 0
    assert files(tmp_path) == files(built)


def test_a_build_that_skipped_an_image_is_reproduced_with_or_without_it(photos, tmp_path):
    source = shutil.copytree(photos, tmp_path / "source")
    (source / FIRST).write_bytes(b"")
    first = again(source, tmp_path / "first", skip_bad=True)
    (source / FIRST).unlink()
    for number, other in enumerate((source, photos)):
        rebuilt = reproduce(read_manifest(first / "manifest.json"), source=other, out=tmp_path / str(number))
        assert files(rebuilt) == files(first)


@pytest.mark.parametrize("field", ["format_version", "data_version"])
def test_a_manifest_from_a_later_version_is_refused(field, photos, built, tmp_path):
    later = msgspec.structs.replace(read_manifest(built / "manifest.json"), data_version=9).sealed()
    later = msgspec.structs.replace(later, **{field: 9})
    (tmp_path / "later.json").write_bytes(later.encode())
    result = run_cli("reproduce", "later.json", "--source", photos, cwd=tmp_path)
    assert f"{field} 9" in result.stderr
    assert (result.returncode, len(list(tmp_path.iterdir()))) == (1, 1)


def differences(first, second):
    return " ".join(json.loads(run_cli("verify", first, "--against", second, "--json").stdout)["problems"])


def test_another_encoder_is_announced_and_told_from_other_pixels(photos, built, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(encoding, "JPEG_QUALITY", 84)
    other = again(photos, tmp_path / "other")
    assert "other bytes than the reference in: JPEG encoding." in capsys.readouterr().err
    assert "only their encoding differs" in differences(other, built)
    with pytest.raises(BuildCError, match="only their encoding differs"):
        reproduce(read_manifest(built / "manifest.json"), source=photos, out=tmp_path / "rebuilt", workers=1)


def test_another_kernel_or_source_is_told_apart(photos, built, tmp_path, monkeypatch, capsys):
    SOURCE_CHANGES["pixels of .*00000001"](source := shutil.copytree(photos, tmp_path / "source"))
    assert "source: the prepared pixels differ" in differences(again(source, tmp_path / "other-source"), built)
    monkeypatch.setattr("build_c.corruptions.tones.contrast", lambda image, *_, **__: image)
    other = again(photos, tmp_path / "other-kernel")
    assert "other bytes than the reference in: contrast." in capsys.readouterr().err
    assert "contrast/1, contrast/3: the pixels differ" in differences(other, built)


@pytest.mark.parametrize("name", ["README.md", "_info.json", "preview.jpg"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-40], lambda b: b[:90], lambda b: bytes(len(b))])
def test_a_damaged_card_file_is_repaired(name, damage, photos, built, copy):
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    again(photos, copy)
    assert files(copy) == files(built)


@pytest.mark.parametrize("edit", [lambda card: card.replace(b"## Use", b"Ours.\n\n## Use"), lambda _: b"All ours."])
def test_an_edited_card_is_never_lost(edit, photos, copy):
    edited = edit((copy / "README.md").read_bytes())
    (copy / "README.md").write_bytes(edited)
    (copy / "data/clean/0/00002.tar").unlink()
    again(photos, copy)
    assert (copy / "README.md").read_bytes() == edited
    again(photos, copy, corruptions="fog")
    assert (copy / "README.edited.md").read_bytes() == edited
    assert "`fog`" in (copy / "README.md").read_text()


def test_a_damaged_manifest_is_restored_only_by_its_own_build(photos, built, copy):
    (copy / "manifest.json").write_bytes((copy / "manifest.json").read_bytes()[:999])
    before = files(copy)
    with pytest.raises(BuildCError, match=r"damaged.*nothing was changed"):
        again(photos, copy, seed=1)
    assert files(copy) == before
    again(photos, copy, corruptions="contrast")
    (copy / "manifest.json.damaged").unlink()
    assert files(copy) == files(built)


def test_the_cards_words_change_no_shard_and_no_digest_and_stay_text(photos, built, copy, tmp_path):
    title, author = 'no: "50% [x](y)" {\\bf <b>', "Müller & Co. and } Sons"
    (tmp_path / "about.txt").write_text("---\nFirst ![a](b)\r\n\r\n# Second", "utf-16")
    before = stamps(copy / "data")
    again(photos, copy, title=title, license="CC BY 4.0", author=[author, "Ng, A."], description=tmp_path / "about.txt")
    again(photos, copy)
    assert (stamps(copy / "data"), build_c.verify(copy)) == (before, build_c.verify(built))
    assert read_manifest(copy / "manifest.json").format_version == 2
    card = DatasetCard.load(copy / "README.md")
    assert (card.data.pretty_name, card.data.license) == (title, "cc-by-4.0")
    assert "First !\\[a\\](b)\n\n\\# Second" in card.text
    assert r"author = {{Müller \& Co. and \textbraceright{} Sons} and Ng, A.}" in card.text
    assert r'{{no: "50\% [x](y)" \textbraceleft{}\textbackslash{}bf \textless{}b\textgreater{}}}' in card.text


def test_another_recipe_is_named_although_it_lacks_the_folders_corruptions(photos, tmp_path):
    build_c.build("folder", source=photos, out=tmp_path, recipe="mnist", corruptions="stripe", workers=1)
    with pytest.raises(BuildCError, match="recipe mnist instead of imagenet"):
        build_c.build("folder", source=photos, out=tmp_path, corruptions="contrast")
