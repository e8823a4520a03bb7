"""The code in a card: Python that reads the dataset, and the commands that build it again."""

import shlex

from build_c import checks
from build_c.cards.metadata import shard_folder, shard_glob, split_name, timm_split_name
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import BUILT_IN, known_recipe
from build_c.recipes.selection import select_variants
from build_c.suites import SUITES, Suite
from build_c.variants import CLEAN, SEVERITIES, Variant, by_corruption

_PREFERRED_EXAMPLE = Variant("fog", 3)

_DATASETS_EXAMPLE = """With `datasets` (add `streaming=True` to read without a copy):

```python
{import_os}from datasets import load_dataset

dataset = load_dataset({path}, "{corruption}", split="{split}")
image = dataset[0]["{image_member}"]
```"""

_WEBDATASET_EXAMPLE = """With `webdataset`:

```python
from glob import glob

import webdataset
{import_download}
root = {root}
shards = sorted(glob(f"{{root}}/{shard_glob}"))
dataset = webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple({members})
image = next(iter(dataset))[0]
```"""

_BUILD_C_EXAMPLE = """With build-c, which checks every shard against the manifest:

```python
import build_c

dataset = build_c.load("{address}", "{corruption}", {severity})
key, image, label = next(iter(dataset))
```"""

_TIMM_EXAMPLE = """With timm:

```python
{import_download}from timm.data import create_dataset

root = {root}
dataset = create_dataset("wds/", root=root, split="{timm_split}", batch_size=1)
image, label = next(iter(dataset))
```"""

_TIMM_CROP_ADVICE = (
    "The images are cropped already, so give timm's `validate.py` `--crop-pct 1.0`: "
    "`--dataset wds/ --data-dir . --split {timm_split} --crop-pct 1.0`."
)


def python_examples(dataset: Dataset, repo: str | None) -> list[str]:
    """Return the paragraphs that show how to read one variant, with each library that can read the layout."""
    manifest, settings, libraries = dataset.manifest, dataset.manifest.settings, dataset.layout.libraries
    templates = [] if repo else ['Run these in this folder, or put its path in place of `os.getcwd()` or `"."`.']
    if "datasets" in libraries:
        templates.append(_DATASETS_EXAMPLE)
    if "webdataset" in libraries:
        templates.append(_WEBDATASET_EXAMPLE)
    templates.append(_BUILD_C_EXAMPLE)
    if "timm" in libraries and manifest.classes and not settings.has_sequences:
        templates.append(_TIMM_EXAMPLE)
        if settings.resize:
            templates.append(_TIMM_CROP_ADVICE)
    values = _template_values(dataset, repo)
    return [template.format_map(values) for template in templates]


def _template_values(dataset: Dataset, repo: str | None) -> dict[str, object]:
    variant = _PREFERRED_EXAMPLE if _PREFERRED_EXAMPLE in dataset.variants else dataset.variants[-1]
    image_member = dataset.manifest.settings.image_members(variant)[0]
    patterns = f'["_info.json", "{shard_folder(dataset, variant)}/*"]'
    return {
        "corruption": variant.corruption,
        "severity": variant.severity,
        "split": split_name(variant),
        "timm_split": timm_split_name(variant),
        "shard_glob": shard_glob(dataset, variant),
        "image_member": image_member,
        "members": f'"{image_member}", "cls"' if dataset.manifest.classes else f'"{image_member}"',
        "address": repo or ".",
        "path": f'"{repo}"' if repo else "os.getcwd()",  # `datasets` does not accept "." as a folder
        "import_os": "" if repo else "import os\n\n",
        "root": f'snapshot_download("{repo}", repo_type="dataset", allow_patterns={patterns})' if repo else '"."',
        "import_download": "from huggingface_hub import snapshot_download\n" if repo else "",
    }


def reproduce_command(manifest: Manifest, repo: str | None) -> str:
    return shlex.join(["build-c", "reproduce", repo or "manifest.json", *_input_flags(manifest), "--out", "rebuilt"])


def build_commands(dataset: Dataset) -> list[str]:
    """Return the commands that build the dataset again. Corruptions with different severities need one each.

    There are none if flags cannot describe the build, as with a recipe file or a layout that was chosen in Python.
    """
    manifest, settings = dataset.manifest, dataset.manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe)
    recipe_is_current = recipe is not None and recipe.data_version == manifest.data_version
    if not suite or settings.parameters or (settings.recipe and not recipe_is_current):
        return []
    if dataset.layout.name != suite.layout or has_custom_recipe(manifest):
        return []
    command = ["build-c", suite.name] if suite.kind.computed else ["build-c", "pack", "--as", suite.name]
    command += _recipe_flags(suite, manifest)
    if settings.split:
        command += ["--split", settings.split]
    flags = ["--seed", str(settings.seed), "--format", settings.format] if suite.kind.computed else []
    flags += ["--shard-size", str(settings.shard_size)]
    if settings.limit:
        flags += ["--limit", str(settings.limit)]
    if settings.subset is not None:
        flags += ["--subset", "SUBSET_FILE"]
    if manifest.source.skipped:
        flags.append("--skip-bad")
    for option, value in settings.reading.items():
        flags += [checks.flag(option), value]
    flags += [*_input_flags(manifest), "--out", "rebuilt"]
    variants = dataset.variants or manifest.variants
    selections = _selection_flags(recipe, variants, has_plugins=bool(settings.plugins)) if recipe else [[]]
    return [shlex.join([*command, *selection, *flags]) for selection in selections]


def needs_source(manifest: Manifest) -> bool:
    suite = SUITES.get(manifest.settings.suite)
    return not (suite and suite.source.bundled)


def has_custom_recipe(manifest: Manifest) -> bool:
    name = manifest.settings.recipe
    return name is not None and all(recipe.name != name for recipe in BUILT_IN)


def has_masks(manifest: Manifest) -> bool:
    return any(member.startswith("mask.") for member in manifest.source.extras)


def _recipe_flags(suite: Suite, manifest: Manifest) -> list[str]:
    name, resize = manifest.settings.recipe, manifest.settings.resize
    default_resize = suite.preprocessing.name if suite.preprocessing else None
    if not suite.recipe or not name or (name, resize) == (suite.recipe.name, default_resize):
        return []
    benchmark = suite.benchmarks.get(name)
    if benchmark and benchmark.resolution:
        return ["--resolution", str(benchmark.resolution)]
    recipe = known_recipe(name)
    if "keep_size" in suite.options and recipe and recipe.preprocessing and not resize:
        return ["--recipe", name, "--keep-size"]
    return ["--recipe", name]


def _input_flags(manifest: Manifest) -> list[str]:
    """Return the flags for the files that a reader must supply, with placeholders for their paths."""
    settings = manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe, manifest.data_version)
    options = suite.options if suite else ()
    flags = ["--source", "SOURCE"] if needs_source(manifest) else []
    if "annotations" in options:
        flags += ["--annotations", "ANNOTATIONS_FILE"]
    if "masks" in options and has_masks(manifest):
        flags += ["--masks", "MASKS_FOLDER"]
    if "clean" in options and CLEAN in manifest.variants:
        flags += ["--clean", "CLEAN_SOURCE"]
    for name in settings.machine_dependent:
        if recipe and name in recipe.by_name:
            for asset in recipe.by_name[name].assets:
                flags += [checks.flag(asset.option), asset.option.upper()]
    for plugin in settings.plugins:
        flags += ["--plugin", plugin.name]
    return flags


def _selection_flags(recipe: Recipe, variants: tuple[Variant, ...], *, has_plugins: bool) -> list[list[str]]:
    """Return the flags that select exactly these variants, as one list for each command."""
    names_by_severities: dict[tuple[int, ...], list[str]] = {}
    for name, group in by_corruption(variants).items():
        if group != [CLEAN]:
            names_by_severities.setdefault(tuple(variant.severity for variant in group), []).append(name)
    if not has_plugins and not recipe.frames:  # try the recipe's default corruptions first
        for severities in (SEVERITIES, *names_by_severities):
            if variants == select_variants(recipe, None, severities):
                return [["--severities", _severities_text(severities)]]
    if not has_plugins and variants == select_variants(recipe, None, None):
        return [[]]
    if not names_by_severities:
        return [["--corruptions", "clean"]]
    return [
        ["--corruptions", ",".join(names), "--severities", _severities_text(severities)]
        for severities, names in names_by_severities.items()
    ]


def _severities_text(severities: tuple[int, ...]) -> str:
    return "1-5" if severities == SEVERITIES else ",".join(map(str, severities))
