"""Run metadata: the model, the dataset and the settings behind a results file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import DatasetKind, Manifest, Settings, kind_of
from build_c.recipes.recipe import PLUGIN, Corruption, Recipe
from build_c.recipes.registry import known_recipe
from build_c.recipes.streams import StreamRules
from build_c.suites import SUITES, Suite
from build_c.variants import MAX_SEVERITY, Variant

PACKED = "packed"  # the `recipe` of a packed set
WHOLE, PART = "whole", "part"  # values of `source`
ALL_CLASSES = "all"
_UNFINISHED = "unfinished:"


@dataclass(frozen=True)
class RunMetadata:
    """What was evaluated, and how. Each field is a column of the results file, and an empty one is unknown."""

    model: str = ""
    dataset: str = ""
    title: str = ""  # only if the user gave the dataset one
    suite: str = ""
    recipe: str = ""
    storage: str = ""
    source: str = ""  # whether the images are the whole standard test set
    classes: str = ""  # `all`, or the name of a class subset followed by ` #` and a digest of its indices
    digest: str = ""
    precision: str = ""  # only if it is not the model's own
    per_class: int = 0  # 0 if every sample was evaluated
    released: bool = False  # the images are a benchmark's published files
    altered: bool = False  # a recipe file changed the parameters
    plugins: tuple[str, ...] = ()  # the names of the corruptions from plugins
    edition: str = ""
    data_version: int = 1
    mask_values: str = ""
    normalize: str = ""  # `imagenet`, `none`, or the means and standard deviations; empty if the model is a function
    input_size: str = ""  # such as `224x224`, or `unchanged`
    mode: str = ""  # a torch module's: `eval` or `train`
    prompts: str = ""
    outputs: str = ""  # whether a classifier gave `logits`, `probabilities` or other `scores`
    stream: str = ""  # its difficulty, speed and seed, such as `medium/1000/43`
    protocol: str = ""
    rounds: int = 0
    batch_size: int = 0
    sequence_digest: str = ""  # known when a protocol's run has ended
    matching_archives: tuple[str, ...] = ()  # the downloads that have their published hash
    differing_archives: tuple[str, ...] = ()  # and those that do not

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        return cls.from_manifest(dataset.manifest, dataset.root.resolve().name)

    @classmethod
    def from_manifest(cls, manifest: Manifest, dataset: str) -> Self:
        """Describe a run on the dataset of this manifest. `dataset` is its name."""
        source, archives = manifest.source, manifest.about.archives
        suite = SUITES.get(manifest.settings.suite)
        has_own_title = suite and not suite.is_benchmark and manifest.about.title != suite.about.title
        return replace(
            cls.from_settings(manifest.settings, dataset, partial=source.partial or bool(source.skipped)),
            digest=f"sha256:{manifest.digest}",
            title=manifest.about.title if has_own_title else "",
            edition=source.edition,
            data_version=manifest.data_version,
            matching_archives=tuple(archive.name for archive in archives if archive.matches),
            differing_archives=tuple(archive.name for archive in archives if not archive.matches),
        )

    @classmethod
    def from_settings(cls, settings: Settings, dataset: str, *, partial: bool, plan: str = "") -> Self:
        """Describe a run that computes its images. It has no digest until it ends, so `plan` identifies it."""
        stream = settings.stream
        return cls(
            dataset=dataset,
            suite=settings.suite,
            recipe=settings.recipe or PACKED,
            storage=settings.format,
            source=PART if partial or settings.split == "train" else WHOLE,
            classes=ALL_CLASSES,
            digest=_UNFINISHED + plan,
            released=settings.released,
            altered=bool(settings.parameters),
            plugins=tuple(name for plugin in settings.plugins for name in plugin.corruptions),
            stream=f"{stream.difficulty}/{stream.speed}/{settings.seed}" if stream else "",
        )

    @property
    def has_digest(self) -> bool:
        return bool(self.digest) and not self.digest.startswith(_UNFINISHED)

    @property
    def is_unfinished(self) -> bool:
        return self.digest.startswith(_UNFINISHED) or bool(self.protocol and not self.sequence_digest)

    @property
    def class_subset(self) -> str:
        """The name of the class subset, or an empty string if all classes were used."""
        return self.classes.rpartition(" #")[0]

    @property
    def kind(self) -> DatasetKind:
        return kind_of(has_recipe=self.recipe != PACKED, released=self.released, is_stream=bool(self.stream))

    @property
    def images(self) -> str:
        """`released` or `rebuild`, or an empty string if the results name no dataset."""
        return self.kind.images if self.digest else ""

    @property
    def known_suite(self) -> Suite | None:
        return SUITES.get(self.suite)

    @property
    def known_recipe(self) -> Recipe | None:
        return known_recipe(self.recipe, self.data_version)

    @property
    def stream_rules(self) -> StreamRules:
        recipe = self.known_recipe
        if not (recipe and recipe.stream):
            raise UsageError(f"This build-c does not know the stream's recipe {self.recipe}; upgrade it.")
        return recipe.stream

    @property
    def stream_choice(self) -> tuple[str, int, int]:
        """The stream's difficulty, speed and seed."""
        match = re.fullmatch(r"(\w+)/(\d+)/(\d+)", self.stream)
        if not match or match[1] not in self.stream_rules.difficulties:
            raise UsageError(f"{self.stream!r} names no stream. eval writes it like medium/1000/43.")
        return match[1], int(match[2]), int(match[3])

    def recipe_for(self, variants: Iterable[Variant]) -> Recipe:
        """Return the run's recipe, with its plugins. An unknown recipe gets just the corruptions of `variants`.

        A corruption that a user made or altered gets as many severities as `variants` have.
        """
        highest: dict[str, int] = {}
        for variant in variants:
            for name in variant.parts:
                highest[name] = min(max(variant.severity, highest.get(name, 1)), MAX_SEVERITY)

        def extended(corruption: Corruption) -> Corruption:
            more = range(max(corruption.severities) + 1, highest.get(corruption.name, 0) + 1)
            return replace(corruption, severities=(*corruption.severities, *more))

        recipe, groups = self.known_recipe, {}
        if recipe is None:
            recipe, groups = Recipe(self.recipe, (), None, "png", ""), dict.fromkeys(highest, "unknown")
        groups |= dict.fromkeys(self.plugins, PLUGIN)
        published = (extended(each) if self.altered else each for each in recipe.corruptions)
        added = (extended(Corruption(name, "", group=group)) for name, group in groups.items())
        return replace(recipe, corruptions=(*published, *added))
