"""The text in build-c's block of the card. Most functions here return one section, as a list of paragraphs."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace

from build_c.cards import streams
from build_c.cards.commands import (
    build_commands,
    has_custom_recipe,
    has_masks,
    needs_source,
    pull_command,
    reproduce_command,
    score_commands,
)
from build_c.cards.contact_sheet import PREVIEW_NAME
from build_c.cards.layouts import hub_repo, layout_card, readable_classes
from build_c.console import format_size
from build_c.errors import some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest, ParameterValues, Settings
from build_c.markup import latex_text, markdown_text
from build_c.recipes.recipe import EXTRA, Recipe
from build_c.recipes.registry import known_recipe
from build_c.suites import SUITES
from build_c.variants import CLEAN, Variant

_MAX_SKIPPED_SHOWN = 100
_MAX_CLASSES_SHOWN = 30
_PREFERRED_EXAMPLE = Variant("fog", 3)
_MEAN_PERFORMANCE = (
    "Compute {metric} on each variant. The score is its mean over the corrupted variants (**mPC**), and that mean "
    "divided by the value on the clean images (**rPC**). Higher is better."
)


def card_text(dataset: Dataset, address: str | None, *, with_title: bool = True, with_preview: bool = True) -> str:
    """Return the text. Its examples name `address`: ORG/NAME, a bucket's URL, or None for a local folder."""
    manifest, about = dataset.manifest, dataset.manifest.about
    shown = replace(dataset, variants=dataset.variants or manifest.variants)
    paragraphs = [f"# {markdown_text(about.title)}"] if with_title else []
    if about.authors:
        paragraphs.append(f"By {markdown_text('; '.join(about.authors))}")
    for paragraph in re.split(r"\n\s*\n|\n(?=\s*[-*] )", about.description):  # at blank lines and list items
        paragraphs.append(markdown_text(paragraph))
    paragraphs += [purpose(manifest), _summary(shown)]
    if dataset.is_manifest_only:
        paragraphs.append(
            "**The images are not here.** Anyone who has the source can [rebuild](#rebuild) exactly the same bytes"
            + (", or score a model without storing them." if manifest.settings.kind.has_samples else ".")
        )
    elif with_preview:
        shows = "Samples along the first shard" if manifest.settings.stream else "The first sample in each variant"
        paragraphs.append(f"![{shows}]({PREVIEW_NAME})")
    paragraphs += [
        *notes(shown),
        f"Content digest: `{manifest.digest}`",
        *_score_section(dataset, address),
        *_use_section(dataset, address),
        *(streams.files_section(shown) if manifest.settings.stream else _variants_section(shown, address)),
        *_classes_section(manifest),
        *_parameters_section(manifest),
        *_skipped_section(manifest),
        *_rebuild_section(shown, address),
        *_terms_section(manifest),
        "## Citations",
        _code_block(citations(manifest, address), "bibtex"),
    ]
    return "\n\n".join(filter(None, paragraphs))


def purpose(manifest: Manifest) -> str:
    """Say what the benchmark measures, in plain text."""
    if manifest.settings.stream:
        return streams.PURPOSE
    if manifest.settings.has_sequences:
        return (
            "This benchmark measures how stable a classifier's predictions are. Each sample is a sequence of frames "
            "in which one image changes only a little, so the prediction should not change."
        )
    if not manifest.settings.kind.has_corruptions:
        return "This test set measures how well a model does on images that differ from those that it was trained on."
    return (
        "This benchmark measures how much worse a model gets when its test images are corrupted. Every variant holds "
        "the same images under one corruption at one severity, so a change in the score comes from the corruption."
    )


def notes(dataset: Dataset) -> list[str]:
    """Return what a reader must know before comparing scores."""
    manifest, settings, source = dataset.manifest, dataset.manifest.settings, dataset.manifest.source
    paragraphs = []
    if settings.kind.computed:
        paragraphs = _describe_computed(dataset)
    elif settings.kind.has_corruptions:
        paragraphs = _describe_released(dataset)
    if source.edition:
        paragraphs.append(f"This is the set's version **{markdown_text(source.edition)}**.")
    if source.partial:
        images = f"its {source.originals:,} source images" if source.originals else f"these {source.images:,} images"
        paragraphs.append(
            f"**Partial:** {images} are not the whole standard set, so scores are not comparable with it."
        )
    if dataset.variants and dataset.is_partial_copy:
        paragraphs.append(
            f"This copy holds {len(dataset.variants)} of the manifest's {len(manifest.variants)} variants."
        )
    suite = SUITES.get(settings.suite)
    return list(filter(None, [*paragraphs, suite.score_note if suite else "", *_warnings(manifest)]))


def _summary(dataset: Dataset) -> str:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    if settings.stream:
        return streams.summary(manifest)
    images = f"It has {manifest.source.images:,} images"
    if manifest.classes:
        images += f" with {len(manifest.class_subset or manifest.classes):,} possible classes"
    if not settings.kind.has_corruptions:
        return f"{images}, frozen with build-c. Their bytes are those of the source files."
    images += f", in {len(dataset.variants)} variants"
    if not settings.kind.computed:
        return f"{images}, frozen with build-c."
    storage = "JPEG at quality 85" if settings.format == "jpeg" else "lossless PNG"
    if settings.quality:
        storage = f"in the source, with JPEG at quality {settings.quality}"
    method = "its own parameters, listed below" if settings.parameters else f"recipe `{settings.recipe}`"
    return f"{images}. They were built with build-c ({method}, seed {settings.seed}), and are stored as {storage}."


def _describe_computed(dataset: Dataset) -> list[str]:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe, manifest.data_version)
    paragraphs = []
    if settings.stream:
        paragraphs += streams.notes(manifest)
    elif has_custom_recipe(manifest):
        paragraphs.append("The recipe does not come with build-c, so this is a benchmark of its own.")
    elif settings.parameters:
        paragraphs.append(
            f"**The parameters are not the published ones** of the `{settings.recipe}` recipe that this starts from, "
            "so it is a benchmark of its own, and its scores compare with no published one."
        )
    elif suite and suite.recipe and suite.is_benchmark and settings.recipe not in suite.benchmarks:
        paragraphs.append(
            f"**This is not the published benchmark**, whose recipe is `{suite.recipe.name}`, so its scores do not "
            "compare with published ones."
        )
    elif suite and recipe and suite.is_benchmark:
        paragraphs.append(
            "**This is a seeded rebuild of the published recipe, not the original files.** Its random draws are "
            "build-c's own, so scores here are close to the original's, not equal."
        )
    elif recipe:
        paragraphs.append("This is a seeded rebuild of the published recipe on other images than the benchmark's.")
    if recipe and recipe.score_note:
        paragraphs.append(recipe.score_note)
    return paragraphs


def _describe_released(dataset: Dataset) -> list[str]:
    manifest = dataset.manifest
    clean = "" if CLEAN in manifest.variants else " There are no clean images."
    archives = "\n".join(
        f"- {markdown_text(archive.name)} {'matches' if archive.matches else '**does not match**'} its published hash: "
        f"it has {markdown_text(archive.found)}"
        for archive in manifest.about.archives
    )
    return [
        "**These are the released files, not a rebuild.** The corrupted images' bytes "
        f"or values are untouched. Their layout, counts and labels were checked.{clean}",
        archives or "Their content was not checked, because they came from no archive that has a published hash.",
    ]


def _warnings(manifest: Manifest) -> list[str]:
    settings = manifest.settings
    recipe = known_recipe(settings.recipe, manifest.data_version)
    paragraphs = [storage_note(recipe, settings, manifest.variants) or ""]
    for plugin in settings.plugins:
        paragraphs.append(
            f"The plugin {markdown_text(plugin.name)} (SHA-256 `{plugin.sha256}`) adds "
            f"{_code_list(plugin.corruptions, 50)}. Reading this dataset does not need it. "
            "build-c cannot promise a plugin's bytes on other machines; `reproduce` checks them."
        )
    if settings.machine_dependent:
        paragraphs.append(
            f"{_code_list(settings.machine_dependent, 50)} comes from a network, whose output is not the same "
            "to the bit on every machine. A rebuild may differ there; these shards can still be verified by hash."
        )
    return paragraphs


def storage_note(recipe: Recipe | None, settings: Settings, variants: Iterable[Variant]) -> str | None:
    """Return a warning if a corruption that was published as PNG is stored as JPEG."""
    if not recipe or settings.format != "jpeg" or settings.quality:
        return None
    used = _corruption_names(variants)
    if lossless := [each.name for each in recipe.corruptions if each.lossless and each.name in used]:
        return (
            f"{some_of(lossless)} was published as lossless PNG. JPEG adds artefacts of its own, so scores on it are "
            "not comparable with the published ones; --format png avoids that."
        )
    return None


def _score_section(dataset: Dataset, address: str | None) -> list[str]:
    if not dataset.manifest.settings.kind.has_samples:
        return [
            "## Score a model",
            _MEAN_PERFORMANCE.format(metric="the source's own metric").removesuffix(" Higher is better."),
            "Do not train or tune on these images. Write a row for each variant, with the columns `corruption`, "
            "`severity` and the metric. This makes the table; add `--lower-is-better` for an error rate.",
            _code_block("\n".join(score_commands(dataset, address)), "sh"),
        ]
    rule = _scoring_rule(dataset.manifest)
    if not rule:
        return []
    return [
        "## Score a model",
        rule,
        "Do not train or tune on these images. These commands do all of the scoring, where `MODEL` is the name of a "
        "timm or transformers model, or your own `module:function`. Quote the digest with your result.",
        _code_block("\n".join(score_commands(dataset, address)), "sh"),
    ]


def _scoring_rule(manifest: Manifest) -> str:
    """Say how the score is computed, or nothing if the samples have no labels that `eval` can use."""
    settings, suite = manifest.settings, SUITES.get(manifest.settings.suite)
    if settings.stream:
        return streams.SCORING_RULE
    if settings.has_sequences:
        return (
            "The score is the **flip probability**: the fraction of pairs of frames in which the top class changes. "
            "In a noise sequence, each frame is paired with the first; in the others, with the one before. "
            "Lower is better."
        )
    if manifest.source.annotated and suite and suite.task == "detection":
        return _MEAN_PERFORMANCE.format(metric="COCO's box AP")
    if has_masks(manifest):
        return _MEAN_PERFORMANCE.format(metric="the mean IoU")
    if not manifest.classes:
        return ""
    if not settings.kind.has_corruptions:
        subset = f" Only the {len(manifest.class_subset or ())} classes in the manifest's `class_subset` are scored."
        return "The score is the **top-1 accuracy**." + (subset if manifest.class_subset else "")
    crop = " Give the model these images as they are, without another resize or crop." if settings.resize else ""
    if suite and suite.reference and suite.recipe and suite.recipe.name == settings.recipe and not settings.parameters:
        return (
            "The score is the **mean corruption error (mCE)**, and lower is better. For each corruption, add up the "
            f"top-1 errors at the five severities, and divide by the same sum for {suite.reference}. Then take the "
            "mean over the 15 benchmark corruptions. Extra corruptions do not count, and a mean over fewer variants "
            f"does not compare with published scores.{crop}"
        )
    return (
        "The score is the **mean error**: the top-1 error, averaged over the corrupted variants. Lower is better. "
        f"Report the error on the clean images beside it.{crop}"
    )


def _use_section(dataset: Dataset, address: str | None) -> list[str]:
    if dataset.is_manifest_only:
        return []
    if dataset.manifest.settings.stream:
        return streams.use_section(dataset, address)
    variant = _PREFERRED_EXAMPLE if _PREFERRED_EXAMPLE in dataset.variants else dataset.variants[-1]
    load = f'dataset = build_c.load({json.dumps(address or ".")}, "{variant.corruption}", {variant.severity})'
    paragraphs = [
        "## Use",
        f"Each example reads only the variant `{variant}`. Its `dataset` gives every sample once, also in "
        "`torch.utils.data.DataLoader(dataset, num_workers=4)`."
        + ("" if address else ' Run them in this folder, or put its path in place of `"."` or `os.getcwd()`.'),
        "With build-c, which checks every file against the manifest. A sample is `(key, image, label)`.",
        _code_block(f"import build_c\n\n{load}", "python"),
    ]
    if not dataset.manifest.settings.kind.has_samples:
        del paragraphs[1:]
    examples = layout_card(dataset, address).examples(variant)
    if examples and address and not hub_repo(address):
        paragraphs += [
            "Other libraries need a local copy. Fetch the variant and the clean images, and run them in `pulled`:",
            _code_block(pull_command(address, variant), "sh"),
        ]
    return paragraphs + examples


def _variants_section(dataset: Dataset, address: str | None) -> list[str]:
    manifest = dataset.manifest
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    table = ["| corruption | family | severities | size |", "|---|---|---|--:|"]
    for name, variants in dataset.variants_by_corruption.items():
        known = recipe.by_name.get(name) if recipe else None
        family = "extra" if known and known.group == EXTRA else (known and known.family) or ""
        severities = ", ".join(str(variant.severity) for variant in variants if variant != CLEAN)
        table.append(f"| `{name}` | {family} | {severities} | {format_size(sum(map(dataset.size, variants)))} |")
    extras, other_files = manifest.source.extras, sum(shard.other_files for shard in dataset.shards)
    files = f"{other_files:,} files" if other_files else f"{len(dataset.shards):,} shards"
    return [
        "## Variants",
        "\n".join(table),
        f"In all, {files} and {format_size(sum(map(dataset.size, dataset.variants)))}. "
        "Every variant has the same samples in the same order."
        + (f" Each carries the members {_code_list(extras, 20)} unchanged." if extras else ""),
        layout_card(dataset, address).structure(),
    ]


def _classes_section(manifest: Manifest) -> list[str]:
    names = readable_classes(manifest)
    if not names:
        return []
    numbered = [f"{label} {markdown_text(names[label])}" for label in manifest.class_subset or range(len(names))]
    ids = "" if tuple(names) == manifest.classes else " `classes` in `manifest.json` has their WordNet ids."
    return ["## Classes", f"By their numbers: {some_of(numbered, _MAX_CLASSES_SHOWN)}.{ids}"]


def _parameters_section(manifest: Manifest) -> list[str]:
    """List the parameters of the corruptions that come from a plugin or a recipe file."""
    corruptions = dict(manifest.settings.parameters)
    for plugin in manifest.settings.plugins:
        corruptions |= plugin.corruptions
    for name, levels in manifest.settings.levels.items():  # for these, `parameters` holds the published values
        corruptions[name] = {"level": levels}
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    used, rows = _corruption_names(manifest.variants), []
    for name, parameters in corruptions.items():
        if name not in used:
            continue
        published = recipe.by_name[name].parameter_values if recipe and name in recipe.by_name else {}
        for parameter, values in parameters.items():
            differs = published.get(parameter, values) != values
            cells = [
                markdown_text(parameter),
                _values_text(values),
                _values_text(published[parameter]) if differs else "",
            ]
            rows.append(f"| `{name}` | {' | '.join(cells)} |")
    header = ["| corruption | parameter | by severity | published, where it differs |", "|---|---|---|---|"]
    if not rows:
        return []
    scale = "A `level` is a point on the corruption's continuous scale, on which 1 to 5 are the published severities."
    return [
        "## Parameters",
        markdown_text(manifest.about.calibration),
        scale if manifest.settings.levels else "",
        "\n".join(header + rows),
    ]


def _skipped_section(manifest: Manifest) -> list[str]:
    skipped = manifest.source.skipped
    if not skipped:
        return []
    more = " The manifest lists them all." if len(skipped) > _MAX_SKIPPED_SHOWN else ""
    fate = "left out of" if manifest.settings.kind.has_samples else "copied unchanged into"
    return [
        "## Skipped images",
        f"Unreadable, and {fate} every variant: {len(skipped):,}.{more}",
        _code_block("\n".join(f"{image.key}: {image.reason}" for image in skipped[:_MAX_SKIPPED_SHOWN]), "text"),
    ]


def _rebuild_section(dataset: Dataset, address: str | None) -> list[str]:
    manifest, paragraphs = dataset.manifest, ["## Rebuild"]
    if not manifest.settings.kind.has_samples:
        paragraphs.append("Put your own copy of the source in place of `SOURCE`.")
    elif needs_source(manifest):
        paragraphs.append(
            "Put your own copy of the images in place of `SOURCE`. Add `--labels F` if a table labels them"
            + (", and leave out `--masks` if the source holds its own." if has_masks(manifest) else ".")
        )
    if has_custom_recipe(manifest):
        paragraphs.append(
            f"The recipe `{manifest.settings.recipe}` does not come with build-c, so rebuild in Python: add the recipe "
            "with `build_c.register_recipe`, and call `build_c.reproduce` with the options of the command below."
        )
    if commands := build_commands(dataset):
        subset = "" if manifest.settings.subset is None else " `SUBSET_FILE` lists the keys in the manifest's `subset`."
        paragraphs += [f"This builds the shards again.{subset}", _code_block("\n".join(commands), "sh")]
    return [
        *paragraphs,
        "This rebuilds from the manifest, and checks every shard:",
        _code_block(reproduce_command(manifest, address), "sh"),
        "`build-c verify .`" + " or `sha256sum -c SHA256SUMS`" * manifest.settings.kind.has_samples + " checks a copy.",
    ]


def _terms_section(manifest: Manifest) -> list[str]:
    about = manifest.about
    return ["## Terms", f"Licence: {markdown_text(about.license)}" if about.license else "", markdown_text(about.terms)]


def citations(manifest: Manifest, address: str | None) -> str:
    own = [_own_citation(manifest, hub_repo(address))] if manifest.about.authors else []
    return "\n\n".join([*own, *manifest.about.citations])


def _own_citation(manifest: Manifest, repo: str | None) -> str:
    """Return a BibTeX entry for the dataset itself. It has no year, because a manifest holds no date."""
    about = manifest.about
    fields = {"title": f"{{{latex_text(about.title)}}}", "author": " and ".join(map(_bibtex_author, about.authors))}
    if repo:
        fields["url"] = f"https://huggingface.co/datasets/{repo}"
    fields["note"] = f"Built with build-c, digest {manifest.digest[:12]}"
    lines = ",\n".join(f"  {name:6} = {{{value}}}" for name, value in fields.items())
    key = re.sub("[^a-z0-9]", "", about.title.lower())[:30] or "dataset"
    return f"@misc{{{key},\n{lines}\n}}"


def _bibtex_author(name: str) -> str:
    # Without braces, BibTeX would split the name of an institution at its "and" or its commas.
    return f"{{{latex_text(name)}}}" if re.search(r"(?i)\band\b|,.*,|,$", name) else latex_text(name)


def _corruption_names(variants: Iterable[Variant]) -> set[str]:
    return {part for variant in variants for part in variant.parts}


def _values_text(values: ParameterValues) -> str:
    return markdown_text(", ".join(map(str, values if isinstance(values, tuple) else [values])))


def _code_list(names: Iterable[str], most: int) -> str:
    return some_of([f"`{name}`" for name in names], most)


def _code_block(content: str, language: str) -> str:
    """Return a Markdown code block. Its fence is longer than any run of backticks in `content`."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"
