"""Where a model's figures come from, and what this installation declares about that."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from build_c.manifests.dataset import Dataset
from build_c.manifests.kinds import Kind, kind_of
from build_c.manifests.manifest import Manifest, Settings
from build_c.recipes.catalogue import known_recipe
from build_c.recipes.recipe import PLUGIN, Corruption, Recipe
from build_c.suites.catalogue import SUITES
from build_c.suites.suite import Suite
from build_c.variants import MAX_SEVERITY, Variant

PACKED = "packed"  # stands for the recipe of a packed set
WHOLE, PART, ALL_CLASSES = "whole", "part", "all"
UNKNOWN = "unknown"  # the group of the corruptions of a recipe that this installation lacks
CHECKABLE = ("dataset", "recipe", "storage", "source", "classes")  # what a bare table leaves to be assumed
_UNFINISHED = "unfinished:"


@dataclass(frozen=True)
class Origin:
    """Each field is a column of the results file; an empty one is unknown.

    `precision` is named only if it is not the model's own. `per_class` is 0 if every sample was evaluated.
    `released` images are a benchmark's published files. `plugins` are the names of a plugin's corruptions.
    `outputs` says whether a classifier gave logits or probabilities. A protocol's `sequence_digest` comes at its end.
    The last two name the downloads that were held against their published hashes.
    """

    model: str = ""
    dataset: str = ""
    suite: str = ""
    recipe: str = ""
    storage: str = ""
    source: str = ""
    classes: str = ""
    digest: str = ""
    precision: str = ""
    per_class: int = 0
    released: bool = False
    altered: bool = False
    plugins: tuple[str, ...] = ()
    edition: str = ""
    data_version: int = 1
    mask_values: str = ""
    prompts: str = ""
    outputs: str = ""
    protocol: str = ""
    rounds: int = 0
    batch_size: int = 0
    sequence_digest: str = ""
    matching_archives: tuple[str, ...] = ()
    differing_archives: tuple[str, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset, model: str, classes: str = ALL_CLASSES) -> Self:
        return cls.of_manifest(dataset.manifest, dataset.root.resolve().name, model, classes)

    @classmethod
    def of_manifest(cls, manifest: Manifest, name: str, model: str, classes: str = ALL_CLASSES) -> Self:
        source = manifest.source
        begun = cls.unfinished(manifest.settings, name, model, classes, partial=source.partial or bool(source.skipped))
        return replace(
            begun,
            digest=f"sha256:{manifest.digest}",
            edition=source.edition,
            data_version=manifest.data_version,
            matching_archives=tuple(each.name for each in manifest.about.archives if each.matches),
            differing_archives=tuple(each.name for each in manifest.about.archives if not each.matches),
        )

    @classmethod
    def unfinished(
        cls, settings: Settings, name: str, model: str, classes: str = ALL_CLASSES, *, partial: bool, plan: str = ""
    ) -> Self:
        """Of a run that computes its images, and so has no digest until it ends. `plan` tells such runs apart."""
        return cls(
            model=model,
            dataset=name,
            suite=settings.suite,
            recipe=settings.recipe or PACKED,
            storage=settings.format,
            source=PART if partial or settings.split == "train" else WHOLE,
            classes=classes,
            digest=_UNFINISHED + plan,
            released=settings.released,
            altered=bool(settings.strengths),
            plugins=tuple(name for plugin in settings.plugins for name in plugin.corruptions),
        )

    @property
    def has_digest(self) -> bool:
        return bool(self.digest) and not self.digest.startswith(_UNFINISHED)

    @property
    def is_unfinished(self) -> bool:
        return self.digest.startswith(_UNFINISHED) or bool(self.protocol and not self.sequence_digest)

    @property
    def kind(self) -> Kind:
        return kind_of(has_recipe=self.recipe != PACKED, released=self.released)

    @property
    def known_suite(self) -> Suite | None:
        return SUITES.get(self.suite)

    @property
    def known_recipe(self) -> Recipe | None:
        return known_recipe(self.recipe, self.data_version)

    def recipe_for(self, variants: Iterable[Variant]) -> Recipe:
        """The recipe with its plugins; if it is unknown here, one that has just the corruptions of `variants`.

        A corruption that a user made or altered has as many severities as `variants` show.
        """
        highest: dict[str, int] = {}
        for variant in variants:
            for name in variant.parts:
                highest[name] = min(max(variant.severity, highest.get(name, 1)), MAX_SEVERITY)

        def stretched(corruption: Corruption) -> Corruption:
            more = range(max(corruption.severities) + 1, highest.get(corruption.name, 0) + 1)
            return replace(corruption, severities=(*corruption.severities, *more))

        recipe, groups = self.known_recipe, {}
        if recipe is None:
            recipe, groups = Recipe(self.recipe, (), None, "png", ""), dict.fromkeys(highest, UNKNOWN)
        groups |= dict.fromkeys(self.plugins, PLUGIN)
        published = (stretched(each) if self.altered else each for each in recipe.corruptions)
        added = (stretched(Corruption(name, "", group=group)) for name, group in groups.items())
        return replace(recipe, corruptions=(*published, *added))
