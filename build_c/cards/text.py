"""The text of a dataset's README.md. Most functions here return one section, as a list of paragraphs."""

import re
from collections.abc import Iterable
from dataclasses import replace

from build_c.cards.contact_sheet import PREVIEW_NAME
from build_c.cards.examples import (
    build_commands,
    has_custom_recipe,
    has_masks,
    needs_source,
    python_examples,
    reproduce_command,
)
from build_c.cards.metadata import split_name, yaml_header
from build_c.console import format_size
from build_c.errors import some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest, ParameterValues, Settings
from build_c.markup import latex_text, markdown_text
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import known_recipe
from build_c.suites import SUITES
from build_c.variants import CLEAN, Variant

_MAX_SKIPPED_SHOWN = 100


def render_card(dataset: Dataset, *, repo: str | None = None, manifest_only: bool = False) -> str:
    """Return the whole card. With `repo`, the examples name that repository. A `manifest_only` card needs no image."""
    manifest, about = dataset.manifest, dataset.manifest.about
    if dataset.is_manifest_only:
        dataset, manifest_only = replace(dataset, variants=manifest.variants), True
    paragraphs = [f"# {markdown_text(about.title)}"]
    if about.authors:
        paragraphs.append(f"By {markdown_text('; '.join(about.authors))}")
    for paragraph in re.split(r"\n\s*\n|\n(?=\s*[-*] )", about.description):  # at blank lines and list items
        paragraphs.append(markdown_text(paragraph))
    if manifest_only:
        place = "repository" if repo else "folder"
        paragraphs += [
            f"This {place} holds no images. Rebuild exactly its bytes from your own copy of the source:",
            _code_block(reproduce_command(manifest, repo), "sh"),
            *_introduction(dataset),
        ]
    else:
        paragraphs += [
            *_introduction(dataset),
            f"![The first sample in each variant]({PREVIEW_NAME})",
            "## Use",
            *python_examples(dataset, repo),
        ]
    paragraphs += [
        *_variants_section(dataset),
        *_parameters_section(manifest),
        *_skipped_section(manifest),
        *_rebuild_section(dataset, repo),
        *_terms_section(manifest),
        *_citations_section(manifest, repo),
    ]
    return yaml_header(dataset, with_configs=not manifest_only) + "\n" + "\n\n".join(filter(None, paragraphs)) + "\n"


def _introduction(dataset: Dataset) -> list[str]:
    manifest, settings, source = dataset.manifest, dataset.manifest.settings, dataset.manifest.source
    if settings.kind.computed:
        paragraphs = _describe_computed(dataset)
    elif settings.kind.has_corruptions:
        paragraphs = _describe_released(dataset)
    else:
        paragraphs = [
            f"{source.samples:,} images of this test set, frozen with build-c. "
            "Their bytes are those of the source files."
        ]
    if settings.has_sequences:
        paragraphs.append(
            f"One sample is one sequence, its frames the members `<key>.00.{settings.extension}`, "
            f"`<key>.01.{settings.extension}` and so on. `build-c export` writes them as MP4."
        )
    if source.edition:
        paragraphs.append(f"This is the set's version **{markdown_text(source.edition)}**.")
    if source.extras:
        paragraphs.append(f"Every variant carries the members {_code_list(source.extras, 20)} unchanged.")
    if source.partial:
        paragraphs.append(
            f"**Partial:** these {source.samples:,} images are not the whole standard set, "
            "so scores are not comparable with it."
        )
    if dataset.is_partial_copy:
        paragraphs.append(
            f"This copy holds {len(dataset.variants)} of the manifest's {len(manifest.variants)} variants."
        )
    if manifest.class_subset:
        paragraphs.append(f"Only the {len(manifest.class_subset)} classes in the manifest's `class_subset` are scored.")
    return [*paragraphs, *_warnings(manifest), f"Content digest: `{manifest.digest}`"]


def _describe_computed(dataset: Dataset) -> list[str]:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe, manifest.data_version)
    storage = "JPEG at quality 85" if settings.format == "jpeg" else "lossless PNG"
    method = "its own parameters, listed below" if settings.parameters else f"recipe `{settings.recipe}`"
    paragraphs = [
        f"{manifest.source.samples:,} images in {len(dataset.variants)} variants, "
        f"built with build-c ({method}, seed {settings.seed}) and stored as {storage}."
    ]
    if has_custom_recipe(manifest):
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
    manifest, suite = dataset.manifest, SUITES.get(dataset.manifest.settings.suite)
    clean = "" if CLEAN in manifest.variants else " There are no clean images."
    archives = "\n".join(
        f"- {markdown_text(archive.name)} {'matches' if archive.matches else '**does not match**'} its published hash: "
        f"it has {markdown_text(archive.found)}"
        for archive in manifest.about.archives
    )
    return [
        f"{manifest.source.samples:,} images in {len(dataset.variants)} variants, frozen with build-c.",
        "**These are the released files, not a rebuild.** The corrupted images' bytes "
        f"or values are untouched. Their layout, counts and labels were checked.{clean}",
        archives or "Their content was not checked, because they came from no archive that has a published hash.",
        suite.score_note if suite else "",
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
    if not recipe or settings.format != "jpeg":
        return None
    used = _corruption_names(variants)
    if lossless := [each.name for each in recipe.corruptions if each.lossless and each.name in used]:
        return (
            f"{some_of(lossless)} was published as lossless PNG. JPEG adds artefacts of its own, so scores on it are "
            "not comparable with the published ones; --format png avoids that."
        )
    return None


def _variants_section(dataset: Dataset) -> list[str]:
    table = ["| config | splits | size |", "|---|---|--:|"]
    for name, variants in dataset.variants_by_corruption.items():
        size = format_size(sum(map(dataset.size, variants)))
        table.append(f"| `{name}` | {', '.join(map(split_name, variants))} | {size} |")
    total = format_size(sum(shard.size for shard in dataset.shards))
    return [
        "## Variants",
        "\n".join(table),
        f"In all, {len(dataset.shards):,} shards and {total}, under `data/<corruption>/<severity>/`. "
        "Every variant has the same keys in the same order, with the classes mixed.",
    ]


def _parameters_section(manifest: Manifest) -> list[str]:
    """List the parameters of the corruptions that come from a plugin or a recipe file."""
    corruptions = dict(manifest.settings.parameters)
    for plugin in manifest.settings.plugins:
        corruptions |= plugin.corruptions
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
    return ["## Parameters", "\n".join(header + rows)] if rows else []


def _skipped_section(manifest: Manifest) -> list[str]:
    skipped = manifest.source.skipped
    if not skipped:
        return []
    more = " The manifest lists them all." if len(skipped) > _MAX_SKIPPED_SHOWN else ""
    return [
        "## Skipped images",
        f"Unreadable, and left out of every variant: {len(skipped):,}.{more}",
        _code_block("\n".join(f"{image.key}: {image.reason}" for image in skipped[:_MAX_SKIPPED_SHOWN]), "text"),
    ]


def _rebuild_section(dataset: Dataset, repo: str | None) -> list[str]:
    manifest, paragraphs = dataset.manifest, ["## Rebuild"]
    if needs_source(manifest):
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
        _code_block(reproduce_command(manifest, repo), "sh"),
        "`build-c verify .` or `sha256sum -c SHA256SUMS` checks a copy.",
    ]


def _terms_section(manifest: Manifest) -> list[str]:
    about = manifest.about
    return ["## Terms", f"Licence: {markdown_text(about.license)}" if about.license else "", markdown_text(about.terms)]


def _citations_section(manifest: Manifest, repo: str | None) -> list[str]:
    own = [_own_citation(manifest, repo)] if manifest.about.authors else []
    return ["## Citations", _code_block("\n\n".join([*own, *manifest.about.citations]), "bibtex")]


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
