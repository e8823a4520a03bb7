"""The card and croissant.json work in other libraries, and keep what their user writes."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import yaml
from huggingface_hub import DatasetCard
from PIL import Image

import build_c
from build_c import BuildCError, BuildCWarning, cards
from build_c.manifests.dataset import open_dataset
from build_c.manifests.layouts import LAYOUTS, WebDataset
from tests.conftest import BUILT_OPTIONS
from tests.hub_standin import StandInHub
from tests.support import photo, run, samples_in, shard_bytes

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def blocks(root, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (root / "README.md").read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("streaming", [False, True])
def test_datasets_reads_every_sample(built, streaming):
    loaded = datasets.load_dataset(str(built), "contrast", split="severity_3", streaming=streaming)
    assert isinstance(loaded.features["cls"], datasets.ClassLabel)
    assert loaded.features["cls"].int2str(281) == "tabby"
    expected = [(s["__key__"], int(s["cls"]), (224, 224)) for s in samples_in(built, "contrast/3")]
    assert [(row["__key__"], row["cls"], row["jpg"].size) for row in loaded] == expected


def test_a_rebuilt_folder_is_not_served_from_the_cache(photos, tmp_path):
    firsts = []
    for seed in (0, 1):
        shutil.rmtree(tmp_path / "same", ignore_errors=True)
        build_c.build(source=photos, out=tmp_path / "same", seed=seed, workers=1, **BUILT_OPTIONS)
        firsts.append(datasets.load_dataset(str(tmp_path / "same"), "gaussian_noise")["severity_1"][0]["jpg"].tobytes())
    assert firsts[0] != firsts[1]


def test_the_body(built):
    text = (built / "README.md").read_text("utf-8")
    for words in (
        "mCE",
        "0 tench",
        "rebuild",
        "Partial",
        "non-commercial",
        "hendrycks2019",
        build_c.verify(built).digest,
    ):
        assert words in text
    assert len(text) < 45_000
    assert DatasetCard(text).data.configs[0]["config_name"] == "clean"
    assert Image.open(built / "preview.jpg").width > 300


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "home")
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", hub.endpoint)
        url = hub.endpoint + "/datasets/{repo_id}/resolve/{revision}/{path}"
        monkeypatch.setattr(datasets.config, "HUB_DATASETS_URL", url)
        for name in ("HF_HUB_OFFLINE", "USE_PARQUET_EXPORT", "HF_UPDATE_DOWNLOAD_COUNTS"):  # two ask other hosts
            monkeypatch.setattr(datasets.config, name, False)
        yield hub


def four_workers(dataset):
    return pytest.importorskip("torch.utils.data").DataLoader(dataset, num_workers=4, batch_size=None)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:The given NumPy array is not writable")
@pytest.mark.parametrize(("pushed", "read"), [(False, iter), pytest.param(True, four_workers, marks=pytest.mark.torch)])
def test_each_snippet_gives_every_sample_once_and_fetches_only_its_variant(pushed, read, built, hub, monkeypatch):
    if pushed:
        pytest.importorskip("timm")
        build_c.push(built, "org/set")
        Path("README.md").write_bytes(hub.repos["org/set"].files["README.md"])
    else:
        monkeypatch.chdir(built)
    expected = sorted((label, image.tobytes()) for _, image, label in build_c.load(built, "contrast", 3))
    images_and_labels = [
        lambda sample: sample[1:],
        lambda sample: (sample["jpg"], sample["cls"]),
        lambda sample: sample,
        lambda sample: ((255 * sample[0]).round().byte().permute(1, 2, 0), sample[1]),
    ]
    snippets = list(zip(blocks(Path(), "python"), images_and_labels, strict=True))
    for snippet, image_and_label in snippets if pushed else snippets[:-1]:  # timm needs torch
        hub.requests.clear()
        exec(snippet, names := {})
        samples = map(image_and_label, read(names["dataset"]))
        assert sorted((int(label), np.asarray(image).tobytes()) for image, label in samples) == expected
        fetched = set(re.findall(r"/resolve/\w+/data/(\w+/\d)", str(hub.requests)))
        assert fetched <= {"contrast/3"}
        assert ('"org/set"' in snippet) == pushed


@pytest.mark.parametrize(
    ("suite", "options"),
    [
        ("imagenet", {"resolution": 64, "severities": "2,5", "seed": 9, "limit": 5}),
        ("folder", {"recipe": "mnist"}),
        ("folder", {"corruptions": "fog:2+snow:4,greyscale,frost:3", "format": "png"}),
        ("imagenet-p", {"corruptions": "rotate", "limit": 2}),
    ],
)
def test_the_command_rebuilds_it_and_every_config_loads(suite, options, photos, tmp_path):
    root = build_c.build(suite, source=photos, out=tmp_path / "first", workers=1, **options)
    for command in blocks(root, "sh")[-2].splitlines():
        words = [photos if word == "SOURCE" else word for word in shlex.split(command)[1:]]
        run(*words, "--workers", 1)
    assert shard_bytes(tmp_path / "rebuilt") == shard_bytes(root)
    assert (tmp_path / "rebuilt/manifest.json").read_bytes() == (root / "manifest.json").read_bytes()
    last = datasets.get_dataset_config_names(str(root))[-1]
    for split in datasets.load_dataset(str(root), last).values():
        assert None not in split[0].values()


def test_another_layout_gets_no_example_or_command_that_would_not_work(photos, monkeypatch):
    class Boxes(WebDataset):
        name, extension = "boxes", "box"

    monkeypatch.setitem(LAYOUTS, Boxes.name, Boxes())
    root = build_c.build(source=photos, corruptions="contrast:1", limit=2, layout="boxes", workers=1)
    assert ["build_c.load(" in code for code in blocks(root, "python")] == [True]
    assert [command.split()[1] for command in blocks(root, "sh")] == ["eval", "reproduce"]
    assert "configs" not in DatasetCard.load(root / "README.md").data
    assert not (root / "_info.json").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_class_folder_whose_name_is_not_utf_8(tmp_path):
    folder = tmp_path / "source" / os.fsdecode(b"caf\xe9")
    folder.mkdir(parents=True)
    Image.fromarray(photo(8, 8)).save(folder / "a.png")
    root = build_c.build("folder", source=folder.parent, out=tmp_path / "out", corruptions="clean")
    loaded = datasets.load_dataset(str(root), "clean", split="test")
    assert (loaded.features["cls"].names, loaded[0]["__key__"]) == (["caf\\xe9"], "caf%E9/a")


def test_class_names_stay_text(tmp_path):
    names = ["1e3", "no", "a: b", "# title", "[x](y)", "<b>", "null", "*star", "'q\"", "---", "```", "猫"]
    for name in names:
        (tmp_path / "source" / name).mkdir(parents=True)
        Image.fromarray(photo(8, 8)).save(tmp_path / "source" / name / "a.b.png")
    (tmp_path / "source/no/```\n<img src=x>.png").write_text("not an image")
    root = build_c.build("folder", source=tmp_path / "source", out=tmp_path / "out", corruptions="clean", skip_bad=True)
    loaded = datasets.load_dataset(str(root), "clean", split="test")
    assert (loaded.features["cls"].names, sorted(loaded["cls"])) == (sorted(names), list(range(12)))
    _, matter, body = re.split(r"^---$", (root / "README.md").read_text("utf-8"), maxsplit=2, flags=re.M)
    assert yaml.safe_load(matter)["pretty_name"] == "Corrupted images"
    assert "<img" not in body


@pytest.mark.filterwarnings("ignore:ConjunctiveGraph")
def test_mlcroissant_validates_the_file_and_reads_each_dataset_anew(built, hub, monkeypatch, tmp_path):
    monkeypatch.setenv("CROISSANT_CACHE", str(tmp_path / "croissant"))  # it is read on import
    import mlcroissant

    demo = build_c.build("demo", corruptions="clean", limit=2, workers=1)
    build_c.push(demo, "org/set", public=True)
    Path("pushed.json").write_bytes(hub.repos["org/set"].files["croissant.json"])
    for root, path in [(built, built / "croissant.json"), (demo, demo / "croissant.json"), (demo, "pushed.json")]:
        records = mlcroissant.Dataset(path).records("data/clean/0")
        found = [tuple(each[f"data/clean/0/{name}"] for name in ("key", "image", "label")) for each in records]
        assert sorted((key.decode(), image.tobytes(), label) for key, image, label in found) == sorted(
            (key, image.tobytes(), label) for key, image, label in build_c.load(root, "clean")
        )


@pytest.fixture
def build(tmp_path):
    """Build or extend a tiny dataset of the user's own images."""
    (tmp_path / "own/moth").mkdir(parents=True)
    Image.fromarray(photo(32, 32)).save(tmp_path / "own/moth/a.png")
    defaults = {"source": tmp_path / "own", "out": "mine", "corruptions": "contrast:1", "workers": 1}
    return lambda **options: build_c.build("folder", **defaults | options)


def replace_in(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")])
def test_the_users_keys_text_and_licence_survive_an_extension(build, encoding, newline):
    card = build() / "README.md"
    keys = "# Norwegian\nlanguage:\n- no\nversion: 1.10\n"
    replace_in(card, "configs:", keys + "configs:")
    replace_in(card, 'license: "other"\nlicense_name: "source-terms"\nlicense_link: "LICENSE"', "license: mit")
    replace_in(card, "task_categories:\n- image-classification\n", "")
    replace_in(card, "<!-- build-c:begin", "Über  \n\n\n    code\n\n<!-- build-c:begin")
    card.write_text(card.read_text("utf-8") + "\n## Thanks\n", encoding, newline=newline)
    (card.parent / "LICENSE").write_bytes(b"Mine\r\n")
    build(corruptions="brightness:1", title="Moths")
    text, data = card.read_text("utf-8"), DatasetCard.load(card).data
    assert all(part in text for part in (keys, "Über  \n\n\n    code\n\n<!--", "# Moths", "-->\n\n## Thanks\n"))
    assert (data.pretty_name, data.license, data.get("license_name"), data.task_categories) == (
        "Moths",
        "mit",
        None,
        None,
    )
    assert len(data.configs) == 3
    assert json.loads((card.parent / "croissant.json").read_bytes())["license"] == "mit"
    assert (card.parent / "LICENSE").read_bytes() == b"Mine\r\n"
    assert (build() / "README.md").read_text("utf-8") == text


def test_a_card_that_the_hubs_client_saved_again_is_untouched(build):
    card = build() / "README.md"
    DatasetCard.load(card).save(card)
    assert (build(title="Moths") / "README.md").read_bytes() == (
        build(title="Moths", out="new") / "README.md"
    ).read_bytes()


def test_edits_in_our_part_are_not_lost(build):
    card = build() / "README.md"
    replace_in(card, "# Corrupted images", "# My title")
    replace_in(card, "## Terms\n", "## Terms\n\nAsk me first.\n")
    replace_in(card, "  data_files:", "  default: true\n  data_files:")
    edited = card.read_bytes()
    with pytest.warns(BuildCWarning, match="README"):
        text = (build(corruptions="brightness:1") / "README.md").read_text("utf-8")
    assert re.findall("(?m)^# .*", text) == ["# My title"]
    assert text.endswith("<!-- build-c:end -->\n\n## Terms\n\nAsk me first.\n")
    assert [path.read_bytes() for path in card.parent.glob("README.edited*")] == [edited]


@pytest.mark.parametrize(
    ("name", "old", "new"), [("README.md", "tags:", "tags: ["), ("croissant.json", "null,", "null")]
)
def test_a_typing_error_is_named_and_the_file_stays(build, name, old, new):
    path = build() / name
    replace_in(path, old, new)
    edited = path.read_bytes()
    with pytest.raises(BuildCError, match=name):
        build(corruptions="brightness:1")
    assert path.read_bytes() == edited


def test_croissant_keeps_the_users_answers_and_names_the_open_ones(build):
    path = build() / "croissant.json"
    document = json.loads(path.read_bytes())
    assert {"rai:dataBiases", "prov:wasDerivedFrom"} <= document["build-c"]["unanswered"].keys()
    answers = {"rai:dataBiases": "Only moths.", "rai:dataUseCases": "Traps.", "keywords": ["moth"]}
    extra = {"@type": "cr:FileObject", "@id": "sites.csv"}
    path.write_text(
        json.dumps(document | answers | {"distribution": [extra, *document["distribution"]]}, sort_keys=True)
    )
    document = json.loads((build(corruptions="brightness:1", author="Ng") / "croissant.json").read_bytes())
    assert answers.items() <= document.items()
    assert (document["creator"][0]["name"], document["distribution"][-1], len(document["recordSet"])) == (
        "Ng",
        extra,
        6,
    )
    assert not {"rai:dataBiases", "creator"} & document["build-c"]["unanswered"].keys()
    assert not list(path.parent.glob("*edited*"))


@pytest.mark.parametrize("card", sorted(STORED.glob("*/*/README.md")), ids=lambda path: path.parent.name)
def test_an_earlier_releases_card_is_replaced_but_for_its_edits(card):
    dataset, old = open_dataset(card.parent), card.read_text("utf-8")

    def renewed(text):
        edits = cards.read_edits({"README.md": text.encode()}, dataset.manifest)
        return cards.card_files(dataset, None, edits)

    new = cards.card_files(dataset, None, {})
    assert renewed(old) == new
    edited = old.replace("tags:", "language: en\ntags:").replace("checks a copy.", "checks your copy.") + "Thanks.\n"
    text = renewed(edited)["README.md"].decode()
    added = [line for line in text.splitlines() if line not in new["README.md"].decode().splitlines()]
    assert added == ["language: en", "`build-c verify .` or `sha256sum -c SHA256SUMS` checks your copy.", "Thanks."]


class Remote:
    """The card's side of a push and a pull, with no network."""

    def __init__(self, root, files=()):
        self.dataset, self.files = open_dataset(root), dict(files)

    @property
    def edits(self):
        return cards.read_edits(self.files, self.dataset.manifest)

    def push(self, root):
        dataset = open_dataset(root)
        edits = cards.edits_to_push(dataset, "org/set", self.edits)
        self.files = cards.card_files(dataset, "org/set", edits)
        cards.record_push(dataset, "org/set", edits)
        return self.files["README.md"].decode().rpartition("-->")[2].split()

    def pull(self, root):
        cards.refresh_card(open_dataset(root), open_dataset(root), "org/set", self.edits)
        return (root / "README.md").read_text("utf-8").rpartition("-->")[2].split()


def append(path, text):
    path.write_text(path.read_text("utf-8") + text, "utf-8")


def test_the_side_that_changed_wins(build):
    mine, other = build(), build(out="other")
    remote = Remote(mine)
    append(mine / "README.md", "one ")
    assert remote.push(mine) == ["one"]
    append(mine / "README.md", "two ")
    assert remote.push(mine) == remote.push(other) == ["one", "two"]
    remote.files["README.md"] = remote.files["README.md"].replace(b"one two", b"three")
    assert remote.push(mine) == remote.push(mine) == remote.pull(mine) == ["three"]
    append(mine / "README.md", "four")
    assert remote.pull(mine) == remote.push(mine) == ["three", "four"]
    (mine / "README.md").unlink()
    assert remote.push(build()) == remote.pull(mine) == ["three", "four"]
    replace_in(mine / "README.md", "three", "")
    replace_in(mine / "README.md", "\nfour", "")
    assert remote.push(mine) == []


@pytest.mark.parametrize(("name", "copy"), [("README.md", "README.remote.md"), ("LICENSE", "LICENSE.remote")])
def test_different_edits_stop_a_push_until_they_are_merged(build, name, copy):
    mine = build()
    remote = Remote(mine)
    remote.push(mine)
    remote.files[name] += b"Theirs."
    (mine / name).touch()
    append(mine / name, "Mine.")
    with pytest.raises(BuildCError, match=copy):
        remote.push(mine)
    with pytest.raises(BuildCError, match=copy):
        remote.push(mine)
    assert b"Theirs." in (mine / copy).read_bytes()
    (mine / copy).unlink()
    remote.push(mine)
    assert remote.files[name].strip().endswith(b"Mine.")


def test_the_gates_terms_stay_conflict_with_nothing_and_replace_no_wording(build):
    mine = build()
    append(mine / "README.md", "Mine.")
    remote = Remote(mine, {"README.md": cards.with_gate_terms(None)})
    assert remote.push(mine) == remote.push(mine) == ["Mine."]
    assert "ImageNet" in DatasetCard(remote.files["README.md"].decode()).data.extra_gated_prompt
    card = DatasetCard(cards.with_gate_terms(b"---\nextra_gated_prompt: Ask.\n---\nText").decode())
    assert (card.data.extra_gated_prompt, card.text) == ("Ask.", "Text")
    assert "ImageNet" in str(card.data.extra_gated_fields)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a/ILSVRC2012_val_00000293", True), ("fish/n01440764_10026", True), ("n01440764/my_own_photo", False)],
)
def test_imagenets_images_are_known_by_their_names(build, name, expected, tmp_path):
    (tmp_path / "own" / name).parent.mkdir()
    Image.fromarray(photo(32, 32)).save(tmp_path / "own" / f"{name}.jpg")
    root = build()
    assert cards.holds_imagenet(open_dataset(root).manifest) == expected
    assert ("extra_gated_prompt" in DatasetCard.load(root / "README.md").data) == expected
