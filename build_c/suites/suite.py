"""What a suite declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec

from build_c.manifests.kinds import BUILT, Kind
from build_c.manifests.manifest import About, Format
from build_c.recipes.preparation import Preparation
from build_c.recipes.recipe import Corruption, Recipe
from build_c.sources.rules import SourceRules
from build_c.suites.layouts import ImageFolders, Layout

_STORING = ("out", "limit", "subset", "shard_size", "skip_bad", "manifest_only", "workers", "scheduler")
_DESCRIBING = ("title", "license", "author", "description")


@dataclass(frozen=True)
class Benchmark:
    """A suite's images under one published recipe. `out` is its default folder; `--resolution` may choose it."""

    recipe: Recipe
    title: str
    out: str
    resolution: int | None = None


@dataclass(frozen=True)
class Suite:
    """`whole` is the size of the standard set by split (None where there is no choice of split), and every key of
    that set contains `key_mark`. By default a shard holds at most `largest_shard` samples.

    `relatives` are the other benchmarks that were published on the same images. `--recipe` takes their recipes,
    and `other_recipes`, whose scores are not standard ones. A recipe brings its size and storage along if
    `follows_recipe`. `computed_format` is the storage of `eval --suite`, where that is not `format`.

    `metric` names how predictions become figures, and `reference` the model whose published errors they are
    divided by, under `recipe`. Only an `is_benchmark` suite's scores can be standard ones.
    """

    name: str
    about: About
    source: SourceRules
    recipe: Recipe | None
    preparation: Preparation | None
    out: str
    help: str = ""
    kind: Kind = BUILT
    format: Format = "jpeg"
    computed_format: Format | None = None
    whole: Mapping[str | None, int] = field(default_factory=dict)
    key_mark: str = ""
    published_hashes: Mapping[str, str] = field(default_factory=dict)  # of a release's archives, by file name
    largest_shard: int = 1000
    relatives: tuple[Benchmark, ...] = ()
    other_recipes: tuple[Recipe, ...] = ()
    follows_recipe: bool = False
    layout: Layout = field(default_factory=ImageFolders)
    metric: str = "accuracy"
    reference: str | None = None
    protocol_batch: int = 64  # the batch size of the papers on test-time adaptation
    score_note: str = ""  # shown beside every score
    published_samples: int = 0  # what the published scores are over, where `whole` does not say
    border: int = 0  # pixels that are cut off before a model sees a packed image
    is_benchmark: bool = True
    under_imagenet_terms: bool = False  # though its images are not ImageNet's own

    @property
    def from_imagenet(self) -> bool:
        return self.about.from_imagenet or self.under_imagenet_terms

    @property
    def benchmarks(self) -> dict[str, Benchmark]:
        """By the name of the recipe, the suite's own first."""
        if not self.recipe:
            return {}
        has_sizes = any(each.resolution for each in self.relatives)
        side = self.preparation.side if self.preparation and has_sizes else None
        own = Benchmark(self.recipe, self.about.title, self.out, side)
        return {each.recipe.name: each for each in (own, *self.relatives)}

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Those that `--recipe` may name, and that a recipe file may start from."""
        published = (each.recipe for each in self.benchmarks.values())
        return {recipe.name: recipe for recipe in (*published, *self.other_recipes)}

    @property
    def options(self) -> tuple[str, ...]:
        """The arguments of `build` that mean something here."""
        own = [] if self.source.bundled else ["source"]
        own += [*self.source.options, *self.source.choices]
        if "test" in self.whole:
            own.append("split")
        if any(each.resolution for each in self.relatives):
            own.append("resolution")
        if len(self.recipes) > 1:
            own.append("recipe")
        if self.follows_recipe and not self.preparation:
            own.append("keep_size")
        if self.kind.has_corruptions:
            own += "corruptions", "severities"
        if self.recipe and self.kind.computed:
            own += "seed", "format"
            own += [file.option for recipe in self.recipes.values() for file in recipe.outside_files]
            if not self.recipe.frames:
                own.append("plugin")
        return tuple(dict.fromkeys((*own, *_STORING, *_DESCRIBING)))

    def citing(self, used: Sequence[Corruption]) -> Self:
        """With the papers of those that were published apart. One that is built alone also gives the title."""
        papers = [each.own_paper for each in used if each.own_paper]
        title = papers[0][0] if self.is_benchmark and len(papers) == len(used) == 1 else self.about.title
        citations = (*(citation for _, citation in papers), *self.about.citations)
        return replace(self, about=msgspec.structs.replace(self.about, title=title, citations=citations))

    def with_recipe(self, recipe: Recipe) -> Self:
        """As `--recipe` makes it. Only a published recipe, unaltered, has a benchmark's title."""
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
        return replace(suite, preparation=recipe.preparation, format=recipe.storage) if self.follows_recipe else suite
