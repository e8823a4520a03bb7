"""What a card and `croissant.json` say about a stream."""

import json
import shlex

from build_c.cards.layouts import Json, WebDatasetCard, hub_repo, readable_classes
from build_c.cards.metadata import Quoted
from build_c.console import format_size
from build_c.manifests.dataset import Dataset
from build_c.manifests.layouts import Serial
from build_c.manifests.manifest import Manifest
from build_c.recipes.registry import known_recipe
from build_c.variants import WHOLE_STREAM, Variant

PURPOSE = (
    "This benchmark measures whether a model that adapts to its test images collapses in the long run. It is one "
    "stream of images, in which each corruption fades into the next."
)
SCORING_RULE = (
    "The score is the **mean accuracy** of the stream's batches. A fresh model sees the stream once, in order and in "
    "batches of 64, with no further crop and no reset from outside. The score of a difficulty is the mean of its nine "
    "streams: three speeds with three seeds each."
)
_SHARDS = "data/serial_*.tar"
_IMAGE, _LABEL = Serial.STORED_NAMES["jpg"], Serial.STORED_NAMES["cls"]

_WEBDATASET_EXAMPLE = """With `webdataset`, as the authors' loader reads it. Use one worker at most: with more, each \
would read other shards, and the order would be lost.

```python
from glob import glob

import webdataset
{import_download}
root = {root}
shards = sorted(glob(f"{{root}}/{shards}"))
dataset = webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8").to_tuple("{image}", "{label}")
```"""


def summary(manifest: Manifest) -> str:
    settings, source = manifest.settings, manifest.source
    recipe = known_recipe(settings.recipe, manifest.data_version)
    assert settings.stream
    difficulty, speed = settings.stream.difficulty, settings.stream.speed
    name = ""
    if recipe and recipe.stream and difficulty in recipe.stream.difficulties:
        name = f" `{recipe.stream.name(difficulty, speed, settings.seed)}`"
    return (
        f"It has {'the first' if settings.limit else 'all'} {source.samples:,} images of the stream{name}: difficulty "
        f"{difficulty}, {speed:,} images in each step, and seed {settings.seed}. Each is a random crop of one of "
        f"{source.originals:,} source images, at 224×224. They were built with build-c, and are stored as JPEG at "
        "quality 85."
    )


def notes(manifest: Manifest) -> list[str]:
    """Say what is ours in the stream, and whether it is a published one."""
    settings = manifest.settings
    recipe = known_recipe(settings.recipe, manifest.data_version)
    assert settings.stream
    paragraphs = [
        "**These are not the original files.** The choice of images, the crops and the noise are build-c's own."
    ]
    rules = recipe.stream if recipe else None
    if rules and (settings.stream.speed not in rules.speeds or settings.seed not in rules.seeds):
        paragraphs.append("**No stream with this speed and seed was published.**")
    if settings.limit:
        paragraphs.append("**This is only the start of a stream**, so its score compares with no published one.")
    return paragraphs


def use_section(dataset: Dataset, address: str | None) -> list[str]:
    paragraphs = [
        "## Use",
        "With build-c, which checks every file against the manifest. A batch has `images` and `labels`."
        + ("" if address else ' Run the examples in this folder, or put its path in place of `"."`.'),
        f"```python\nimport build_c\n\ndataset = build_c.batches({json.dumps(address or '.')})\n```",
    ]
    if address and not hub_repo(address):
        paragraphs += [
            "Other libraries need a local copy. Fetch one, and run them in `pulled`:",
            f"```sh\n{shlex.join(['build-c', 'pull', address, '--out', 'pulled'])}\n```",
        ]
    return paragraphs + SerialCard(dataset, address).examples(WHOLE_STREAM)


def files_section(dataset: Dataset) -> list[str]:
    size = format_size(sum(shard.total_size for shard in dataset.shards))
    return [
        "## Files",
        f"The shards are WebDataset tar files, from `data/serial_00000.tar` to `{dataset.shards[-1].path}`, "
        f"with {size} in all. Sample `i` of a shard has its image `sample_i.{_IMAGE}`, its class number "
        f"`sample_i.{_LABEL}`, and `sample_i.info`, which names its source image and its two corruptions with their "
        "severities.",
    ]


class SerialCard(WebDatasetCard):
    """Tar files that are read one after another. Their samples are numbered anew in each."""

    def loading_fields(self) -> Json:
        names = {Quoted(label): Quoted(name) for label, name in enumerate(readable_classes(self.manifest))}
        features = [
            {"name": "info", "dtype": "binary"},
            {"name": _IMAGE, "dtype": "image"},
            {"name": _LABEL, "dtype": {"class_label": {"names": names}}},
            {"name": "__key__", "dtype": "string"},
        ]
        size = sum(shard.size for shard in self.dataset.shards)
        split = {"name": "test", "num_bytes": size, "num_examples": self.manifest.source.samples}
        config = {
            "config_name": "default",
            "description": f"build-c digest {self.manifest.digest}",
            "data_files": [{"split": "test", "path": _SHARDS}],
        }
        return {
            "configs": [config],
            "dataset_info": [{"config_name": "default", "features": features, "splits": [split]}],
        }

    def examples(self, variant: Variant) -> list[str]:
        example = _WEBDATASET_EXAMPLE.format(
            import_download="from huggingface_hub import snapshot_download\n" if self.repo else "",
            root=f'snapshot_download("{self.repo}", repo_type="dataset")' if self.repo else '"."',
            shards=_SHARDS,
            image=_IMAGE,
            label=_LABEL,
        )
        return [example]

    def croissant(self, variant: Variant) -> tuple[list[Json], list[Json]]:
        """Each shard has records of its own, because a key is unique only within it."""
        files, records = [], []
        for shard in self.dataset.shards:
            own_files, own_records = self._records(shard.path.removesuffix(".tar"), [shard], _IMAGE, _LABEL)
            files += own_files
            records += own_records
        return files, records

    def files(self) -> dict[str, bytes]:
        return {}
