"""The manual's commands and examples, run as they are written, and its links."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from build_c.manifests.layouts import LAYOUTS
from build_c.recipes.registry import RECIPES
from build_c.scores.metrics import METRICS
from tests.hub_standin import StandInHub
from tests.support import photo, run, shard_bytes, write_photos

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# What would need a download, or thousands of images.
SMALLER = {
    r"--model (google/|timm/mobilenet)\S+": "--model small.py:other_classifier",
    r"--model (microsoft|timm)/\S+": "--model small.py:classifier",
    r"--model facebook/detr\S+": "--model small.py:detector",
    r"--model cifar\.py:model": "--model small.py:of_cifar",
    r"--model cityscapes\.py:model": "--model small.py:segmenter",
    r"--subset robustbench": "",
    r"from harness import cer": "def cer(folder): return len((folder / '0.txt').read_text()) + int(folder.name)",
    r"(eval --suite imagenet (?![^\n]*--(protocol|corruptions (?!benchmark))))": r"\1--severities 3 ",
    r"--difficulty medium": "--difficulty hard --speed 2 --limit 6 --batch-size 2 --workers 1",
    r"cifar-10-python\.tar\.gz": "cifar10",
    r"load_cifar10c\(10000": "load_cifar10c(2",
    r"timm\.create_model\(.*pretrained=True\)": 'timm.create_model("test_resnet")',
}
SMALL_MODELS = """
import numpy as np

def classifier(batch):
    scores = np.zeros((len(batch), 1000))
    scores[:, 0] = 1  # the class of two of the four images
    return scores

def other_classifier(batch):
    return np.roll(classifier(batch), 281)

def of_cifar(batch):
    return batch[:, 0, :10, 0].astype(float)

def detector(batch):
    return [{"boxes": [[2, 3, 12, 11]], "scores": [0.9], "labels": [2]} for _ in batch]

def segmenter(batch):
    return batch.argmax(axis=3)
"""
TESTBED = """model,kind,val,imagenetv2-matched-frequency-format-val,val-on-imagenet-r-classes,imagenet-r
a,standard,56,43,79,20
b,standard,70,57,88,31
c,standard,76,63,92,36
d,robust,75,65,91,47
"""


def write_small_data():
    """Under the names that the pages use."""
    first, second = (ROOT / f"tests/stored/release-{version}/sources" for version in ("0.1.0", "0.2.0"))
    for folder in (first / "imagenet-r", second / "cifar10", second / "coco/val2017"):
        shutil.copytree(folder, folder.name)
    shutil.copy(second / "CIFAR-10-C.tar", ".")
    shutil.copy(second / "coco/instances.json", "instances_val2017.json")
    write_photos("val", 2)
    pictures = {
        "val/n01440764/ILSVRC2012_val_00000003.JPEG": photo(48, 64, 3),
        "val/n01443537/ILSVRC2012_val_00000004.JPEG": photo(48, 64, 4),  # of a class of ImageNet-R
        "yolo/images/1.jpg": photo(32, 48),
        "images/001.jpg": photo(60, 80, 9),
        "images/002.jpg": photo(60, 80, 18),
        "leftImg8bit/val/ulm/ulm_0_leftImg8bit.png": photo(32, 48),
        "gtFine/val/ulm/ulm_0_gtFine_labelIds.png": np.tile(np.uint8([7, 8, 11, 26]), (32, 12)),
    }
    for name, pixels in pictures.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
    for original in Path("val").glob("*/*"):
        released = Path("ImageNet-C/fog/5", original.relative_to("val"))
        released.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(224, 224)).save(released)
    Path("map.csv").write_text("corruption,severity,mAP\nclean,0,40\nfog,3,30\n")
    Path("small.py").write_text(SMALL_MODELS)
    Path("testbed-top1.csv").write_text(TESTBED)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with StandInHub() as stand_in:
        stand_in.connect(monkeypatch, tmp_path / "home")
        yield stand_in


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.setattr("build_c.evaluation.models.registry._REGISTERED", {})
    monkeypatch.setattr("build_c.evaluation.protocols._REGISTERED", {})
    monkeypatch.setitem(LAYOUTS, "tsv", LAYOUTS["webdataset"])  # so that the page's is removed afterwards
    sys.path.insert(0, str(tmp_path))
    write_small_data()
    _forget_modules()
    yield _follow
    _forget_modules()


def _forget_modules():
    """Other tests write files of these names too."""
    for name in ("net", "tent", "periodic", "small", "models"):
        sys.modules.pop(name, None)


def _follow(page):
    """Save the blocks that begin with a file's name, then run the commands and the Python in order."""
    sys.modules["page"] = ModuleType("page")  # workers find the page's classes in it
    text, names, steps = (ROOT / page).read_text("utf-8"), vars(sys.modules["page"]), []
    for pattern, smaller in SMALLER.items():
        text = re.sub(pattern, smaller, text)
    for language, block in BLOCK.findall(text):
        if file := re.match(r"# (\w+\.\w+)\n", block):
            Path(file[1]).write_text(block, "utf-8")
        elif language == "python":
            steps.append(block)
        elif language == "sh":
            lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
            steps += [words[1:] for words in lines if words[0] == "build-c"]
    assert steps
    for step in steps:
        if isinstance(step, str):
            exec(step, names)
        else:
            run(*step)
    return names


def test_the_readme(follow):
    follow("README.md")
    assert build_c.verify("imagenet-c").shards


def test_making_your_own(follow, hub):
    follow("docs/guides/make-your-own.md")
    card = hub.repos["my-lab/rain-c"].files["README.md"].decode()
    assert all(words in card for words in ("# Rain-C", "0.02, 0.04", "20, 50", "author = {My Lab}"))
    assert shard_bytes("rebuilt") == shard_bytes("rain-c")
    assert "SSIM" in Path("mine-c/README.md").read_text("utf-8")
    assert build_c.load("rebuilt", "rain", 5).classes == ["cat", "coffee"]
    assert "rain" in Path("table.md").read_text("utf-8").lower()


def test_corrupting_any_dataset(follow):
    follow("docs/guides/corrupt-any-dataset.md")
    assert build_c.verify("rebuilt").digest == build_c.verify("lines-c").digest
    assert all(words in Path("table.md").read_text("utf-8") for words in ("Lines-C", "TrOCR", "15.0", "18.0"))


def test_using_the_released_files(follow):
    follow("docs/guides/use-the-released-files.md")
    assert shard_bytes("their-copy") == shard_bytes("cifar10-c")


def test_comparing_models(follow):
    follow("docs/guides/compare-models.md")
    assert all("MobileNetV3-S" in Path(name).read_text("utf-8") for name in ("table.tex", "report.html"))


def test_the_architecture(follow):
    before = [(declared, list(declared)) for declared in (RECIPES, METRICS)]
    try:
        assert follow("docs/architecture.md")["score"]["protocol"] == "backwards"
    finally:
        for declared, entries in before:
            declared[:] = entries


@pytest.mark.torch
class TestWithTorch:
    @pytest.fixture(autouse=True)
    def _needs_timm(self):
        pytest.importorskip("timm")

    def test_scoring_a_model(self, follow):
        assert follow("docs/guides/score-a-model.md")["score"]["samples"] == 4

    def test_freezing_and_sharing(self, follow):
        assert follow("docs/guides/freeze-and-share.md")["images"].shape == (4, 224, 224, 3)
        assert shard_bytes("rebuilt") == shard_bytes("imagenet-c")

    def test_adapting(self, follow):
        import torch

        names = follow("docs/guides/test-time-adaptation.md")
        assert len(names["wrong"]) == 15 * 4
        assert "Tent" in Path("continual.tex").read_text("utf-8")
        assert build_c.score("ccc-reset.csv")["samples"] == 6

        # Tent answers under `evaluate` exactly as in a plain loop. A high rate makes any other step show.
        names["model"].network[1].get_classifier().bias.data -= 5  # or its untrained logits look like cosines
        tent = sys.modules["tent"].Tent(names["model"].network, rate=0.5)
        images = {"suite": "imagenet", "source": "val", "corruptions": "snow,fog", "batch_size": 3, "workers": 1}
        sequence, looped = build_c.batches(protocol="continual", transform=names["ToTensor"](), **images), {}
        for batch in sequence:
            sure, classes = torch.softmax(tent(batch.images).detach(), 1).max(1)
            samples, answers = zip(batch.corruptions, batch.keys, strict=True), torch.stack([classes, sure], 1)
            looped.update(zip(samples, answers.tolist(), strict=True))
        score = build_c.evaluate(tent, protocol="continual", out="own.csv", **images)
        rows = [row for file in Path("own.predictions").glob("*.parquet") for row in pq.read_table(file).to_pylist()]
        evaluated = {(row["corruption"], row["key"]): [row["prediction"], row["confidence"]] for row in rows}
        assert evaluated == {sample: pytest.approx(answer, rel=1e-4) for sample, answer in looped.items()}
        assert score["sequence_digest"] == sequence.sequence_digest

    def test_the_python_reference(self, follow):
        image, label = follow("docs/reference/python.md")["augment"](Image.fromarray(photo(60, 80)), 7)
        assert (image.shape, label) == ((3, 224, 224), 7)


def test_every_guide_is_followed():
    assert all(f'"docs/guides/{page.name}"' in Path(__file__).read_text() for page in ROOT.glob("docs/guides/*"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links():
    """Of the pages; and the pages that code names, in its comments, messages and cards."""
    for page in [*PAGES, *ROOT.glob("tests/*/README.md"), *ROOT.glob("tests/*/goldens/README.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
            yield page, page.parent, target
    code = [*ROOT.glob("build_c/**/*.py"), *ROOT.glob("benchmarks/*.py")]  # not the peers in benchmarks/.peer
    for path in [*code, ROOT / "NOTICE", ROOT / "pyproject.toml"]:
        for target in re.findall(r"\b(?:docs|tests)/[\w/.-]+\.(?:md|py)(?:#[\w-]+)?", path.read_text("utf-8")):
            yield path, ROOT, target


def test_every_link_leads_somewhere():
    broken, reached = [], set()
    for origin, folder, target in links():
        name, _, anchor = target.partition("#")
        path = (folder / name).resolve() if name else origin
        reached.add(path)
        if not path.exists() or (anchor and anchor not in anchors_of(path)):
            broken.append(f"{origin.relative_to(ROOT)}: {target}")
    assert broken == []
    assert {path.resolve() for path in [*ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/images/*")]} <= reached
