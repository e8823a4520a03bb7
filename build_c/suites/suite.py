"""The declaration of a suite."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec

from build_c.manifests.manifest import BUILT, DEFAULT_LAYOUT, About, DatasetKind, Format
from build_c.recipes.preprocessing import Preprocessing
from build_c.recipes.recipe import Corruption, Recipe
from build_c.recipes.registry import RECIPES
from build_c.sources.reader import SourceRules


@dataclass(frozen=True)
class Benchmark:
    """A published benchmark: a suite's images under one recipe."""

    recipe: Recipe
    title: str
    out: str  # the default output folder
    resolution: int | None = None  # the value of --resolution that selects it


@dataclass(frozen=True, kw_only=True)
class Suite:
    """How one dataset's images are read, corrupted, stored and scored."""

    name: str
    about: About  # title, terms and citations
    out: str  # the default output folder
    help: str = ""
    kind: DatasetKind = BUILT  # whether its images are computed, packed or released
    under_imagenet_terms: bool = False  # for a set that has ImageNet's terms but not its images

    # The source
    source: SourceRules
    standard_sizes: Mapping[str | None, int] = field(default_factory=dict)  # by split; by None if there is no choice
    key_marker: str = ""  # text that every key of the standard set contains
    published_hashes: Mapping[str, str] = field(default_factory=dict)  # of the released archives, by file name

    # The corruptions
    recipe: Recipe | None = None
    preprocessing: Preprocessing | None = None  # None keeps each image's own size
    other_benchmarks: tuple[Benchmark, ...] = ()  # published on the same images
    other_recipes: tuple[Recipe, ...] = ()  # allowed for --recipe, but not published on these images
    recipe_for_masks: Recipe | None = None  # the default in place of `recipe`, if the source has masks
    takes_any_recipe: bool = False  # whether --recipe may name any registered recipe of still images
    default_groups: tuple[str, ...] = ()  # what is built without --corruptions, if not the recipe's default
    follows_recipe: bool = False  # whether --recipe also sets the preprocessing and the format

    # Storage
    format: Format = "jpeg"
    compresses_png: bool = True  # False for tiny images, which keep the digests of their uncompressed files
    layout: str = DEFAULT_LAYOUT  # a name in `manifests.layouts.LAYOUTS`
    max_shard_size: int = 1000  # limits the default of --shard-size
    export_format: str = "folders"  # a name in `exports.export.EXPORT_FORMATS`

    # Evaluation
    task: str = "classification"  # what a model returns
    is_benchmark: bool = True  # whether there are published scores to compare with
    reference: str | None = None  # the model whose published errors normalise the mCE, under `recipe`
    shows_accuracy: bool = False  # whether its paper reports accuracy, and not error
    published_samples: int = 0  # the number of samples in published scores, if `standard_sizes` does not give it
    adaptation_batch_size: int = 64  # as in the papers on test-time adaptation
    border: int = 0  # pixels that are cut off each side before a model sees an image
    score_note: str = ""  # shown beside every score

    @property
    def from_imagenet(self) -> bool:
        """Whether ImageNet's terms apply to the images."""
        return self.about.from_imagenet or self.under_imagenet_terms

    @property
    def benchmarks(self) -> dict[str, Benchmark]:
        """The published benchmarks by recipe name. The suite's own comes first."""
        if not self.recipe:
            return {}
        resolution = self.preprocessing.side if self.preprocessing and self._has_resolutions else None
        own = Benchmark(self.recipe, self.about.title, self.out, resolution)
        return {benchmark.recipe.name: benchmark for benchmark in (own, *self.other_benchmarks)}

    @property
    def _has_resolutions(self) -> bool:
        return any(benchmark.resolution for benchmark in self.other_benchmarks)

    @property
    def recipes(self) -> dict[str, Recipe]:
        """The recipes that --recipe may name, and that a recipe file may start from."""
        published = [benchmark.recipe for benchmark in self.benchmarks.values()]
        others = [recipe for recipe in RECIPES if recipe.makes_stills] if self.takes_any_recipe else self.other_recipes
        return {recipe.name: recipe for recipe in (*published, *others)}

    @property
    def options(self) -> tuple[str, ...]:
        """The options of `build` that this suite takes, besides those that every suite takes."""
        names = [] if self.source.bundled else ["source"]
        names += [*self.source.options, *self.source.choices]
        if self.kind.is_stream:
            return (*names, "subset", "difficulty", "speed", "seed")
        names.append("shard_size")
        if self.kind.has_samples:
            names += ["subset", "layout"]
        if "test" in self.standard_sizes:
            names.append("split")
        if self._has_resolutions:
            names.append("resolution")
        if len(self.recipes) > 1:
            names.append("recipe")
        if self.follows_recipe and not self.preprocessing:
            names.append("keep_size")
        if self.kind.has_corruptions:
            names += ["corruptions", "severities"]
        if self.recipe and self.kind.computed:
            names += ["seed", "format"] if self.kind.has_samples else ["seed", "images", "quality"]
            names += [asset.option for recipe in self.recipes.values() for asset in recipe.assets]
            if not self.recipe.frames:
                names.append("plugin")
        return tuple(dict.fromkeys(names))

    def with_citations(self, corruptions: Sequence[Corruption]) -> Self:
        """Return a copy that also cites the corruptions that have a paper of their own.

        If such a corruption is the only one, the dataset takes the title of its benchmark.
        """
        papers = [corruption.own_paper for corruption in corruptions if corruption.own_paper]
        title = self.about.title
        if self.is_benchmark and len(papers) == len(corruptions) == 1:
            title, _ = papers[0]
        citations = (*(citation for _, citation in papers), *self.about.citations)
        return replace(self, about=msgspec.structs.replace(self.about, title=title, citations=citations))

    def with_recipe(self, recipe: Recipe) -> Self:
        """Return a copy that uses another recipe. Only an unaltered, published recipe gives a benchmark's title."""
        assert self.recipe
        benchmark, title = self.benchmarks.get(recipe.name), self.about.title
        if benchmark and not recipe.altered:
            title = benchmark.title
        elif self.is_benchmark:
            which = "an altered" if recipe.altered else "the"
            title = f"{title.removesuffix('-C')} under {which} {recipe.name} recipe"
        citations = tuple(recipe.citation if each == self.recipe.citation else each for each in self.about.citations)
        about = msgspec.structs.replace(self.about, title=title, citations=citations)
        suite = replace(self, recipe=recipe, about=about, out=benchmark.out if benchmark else self.out)
        if self.follows_recipe:
            suite = replace(suite, preprocessing=recipe.preprocessing, format=recipe.storage)
        return suite
