"""What a card says of where its images come from, and of what can be promised about them."""

from collections.abc import Iterable

from build_c.errors import some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest, Settings, Strength, Strengths
from build_c.markup import markdown_text
from build_c.recipes.catalogue import known_recipe
from build_c.recipes.recipe import Recipe
from build_c.suites.catalogue import SUITES
from build_c.variants import CLEAN, Variant


def introduction(dataset: Dataset) -> str:
    manifest, settings, source = dataset.manifest, dataset.manifest.settings, dataset.manifest.source
    notes = _origin(dataset)
    if settings.has_sequences:
        notes.append(
            f"One sample is one sequence, its frames the members `<key>.00.{settings.extension}`, "
            f"`<key>.01.{settings.extension}` and so on. `build-c export` writes them as MP4."
        )
    if source.edition:
        notes.append(f"This is the set's version **{markdown_text(source.edition)}**.")
    if source.extras:
        notes.append(f"Every variant carries the members {some_of([f'`{k}`' for k in source.extras], 20)} unchanged.")
    if source.partial:
        notes.append(
            f"**Partial:** these {source.samples:,} images are not the whole standard set, "
            "so scores are not comparable with it."
        )
    if dataset.is_partial_copy and not dataset.is_manifest_only:
        notes.append(f"This copy holds {len(dataset.variants)} of the manifest's {len(manifest.variants)} variants.")
    if manifest.class_subset:
        notes.append(f"Only the {len(manifest.class_subset)} classes in the manifest's `class_subset` compete.")
    return "\n\n".join([*notes, *_caveats(manifest), f"Content digest: `{manifest.digest}`"])


def _origin(dataset: Dataset) -> list[str]:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    count, variants = f"{manifest.source.samples:,} images", len(dataset.variants or manifest.variants)
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe, manifest.data_version)
    if not settings.kind.has_corruptions:
        return [f"{count} of this test set, frozen with build-c. Their bytes are those of the source files."]
    if not settings.kind.computed:
        clean = "" if CLEAN in manifest.variants else " There are no clean images."
        return [
            f"{count} in {variants} variants, frozen with build-c.",
            "**These are the released files, not a rebuild**, as their packer had them: the corrupted images' bytes "
            f"or values are untouched. Their layout, counts and labels were checked.{clean}",
            _archives(manifest),
            *([suite.score_note] if suite and suite.score_note else []),
        ]
    stored = "JPEG at quality 85" if settings.format == "jpeg" else "lossless PNG"
    named = "its own strengths, listed below" if settings.strengths else f"recipe `{settings.recipe}`"
    notes = [
        f"{count} in {variants} variants, built with build-c ({named}, seed {settings.seed}) and stored as {stored}."
    ]
    if settings.strengths:
        notes.append(
            f"**The strengths are not the published ones** of the `{settings.recipe}` recipe that this starts from, "
            "so it is a benchmark of its own, and its scores compare with no published one."
        )
    elif suite and suite.recipe and suite.is_benchmark and settings.recipe not in suite.benchmarks:
        notes.append(
            f"**This is not the published benchmark**, whose recipe is `{suite.recipe.name}`, so its scores do not "
            "compare with published ones."
        )
    elif suite and recipe and suite.is_benchmark:
        notes.append(
            "**This is a seeded rebuild of the published recipe, not the original files.** Its random draws are "
            "build-c's own, so scores here are close to the original's, not equal."
        )
    elif recipe:
        notes.append("This is a seeded rebuild of the published recipe on other images than the benchmark's.")
    return notes + ([recipe.score_note] if recipe and recipe.score_note else [])


def _archives(manifest: Manifest) -> str:
    lines = [
        f"- {markdown_text(each.name)} {'matches' if each.matches else '**does not match**'} its published hash: "
        f"it has {markdown_text(each.found)}"
        for each in manifest.about.archives
    ]
    return "\n".join(lines) or "Their content was not: they came from no archive that has a published hash."


def storage_note(recipe: Recipe | None, settings: Settings, variants: Iterable[Variant]) -> str | None:
    used = _parts(variants) if settings.format == "jpeg" else set()
    if lossless := [each.name for each in recipe.corruptions if each.lossless and each.name in used] if recipe else []:
        return (
            f"{some_of(lossless)} was published as lossless PNG. JPEG adds artefacts of its own, so scores on it are "
            "not comparable with the published ones; --format png avoids that."
        )
    return None


def _parts(variants: Iterable[Variant]) -> set[str]:
    return {part for variant in variants for part in variant.parts}


def _caveats(manifest: Manifest) -> list[str]:
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    notes = [note] if (note := storage_note(recipe, manifest.settings, manifest.variants)) else []
    notes += [
        f"The plugin {markdown_text(plugin.name)} (SHA-256 `{plugin.sha256}`) adds "
        f"{some_of([f'`{name}`' for name in plugin.corruptions], 50)}. Reading this dataset does not need it. "
        "build-c cannot promise a plugin's bytes on other machines; `reproduce` checks them."
        for plugin in manifest.settings.plugins
    ]
    if varying := manifest.settings.machine_dependent:
        notes.append(
            f"{some_of([f'`{name}`' for name in varying], 50)} comes from a network, whose output is not the same "
            "to the bit on every machine. A rebuild may differ there; these shards can still be verified by hash."
        )
    return notes


def strengths_table(manifest: Manifest) -> list[str]:
    """A section on the corruptions in use, where any is the user's own or has the user's strengths."""
    settings = manifest.settings
    strengths = settings.strengths | {k: v for plugin in settings.plugins for k, v in plugin.corruptions.items()}
    used = _parts(manifest.variants)
    base = known_recipe(settings.recipe, manifest.data_version)

    def published(name: str) -> Strengths:
        return base.by_name[name].strengths if base and name in base.by_name else {}

    rows = [
        f"| `{name}` | {markdown_text(parameter)} | {_values(value)} | "
        f"{'' if (usual := published(name).get(parameter, value)) == value else _values(usual)} |"
        for name, parameters in strengths.items()
        if name in used
        for parameter, value in parameters.items()
    ]
    header = ["| corruption | parameter | by severity | published, where it differs |", "|---|---|---|---|"]
    return ["## Strengths", "\n".join(header + rows)] if rows else []


def _values(value: Strength | tuple[Strength, ...]) -> str:
    return markdown_text(", ".join(map(str, value if isinstance(value, tuple) else [value])))
