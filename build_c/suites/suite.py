"""What a suite declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec

from build_c.manifests.manifest import About, Format
from build_c.recipes.preparation import Preparation
from build_c.recipes.recipe import Corruption, Recipe
from build_c.sources.rules import SourceRules
from build_c.suites.layouts import ImageFolders, Layout

_STORING = ("out", "limit", "subset", "shard_size", "skip_bad", "manifest_only", "workers", "scheduler")
_DESCRIBING = ("title", "license", "author", "description")
_CORRUPTING = ("corruptions", "severities", "seed", "format")


@dataclass(frozen=True)
class Suite:
    """A suite with no `recipe` is a test set that `pack` stores as it is; so is a `released` benchmark.

    `whole` is the size of the standard set by split (None where there is no choice of split), and every key of
    that set contains `key_mark`. By default a shard holds at most `largest_shard` samples.

    `recipes` are those that `--recipe` is meant for, besides a user's own; they bring their size and storage along
    if `follows_recipe`. `resolutions` gives each `--resolution` its recipe and title. `computed_format` is the
    storage of `eval --suite`, where that is not `format`.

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
    format: Format = "jpeg"
    computed_format: Format | None = None
    whole: Mapping[str | None, int] = field(default_factory=dict)
    key_mark: str = ""
    largest_shard: int = 1000
    recipes: tuple[Recipe, ...] = ()
    follows_recipe: bool = False
    resolutions: Mapping[int, tuple[Recipe, str]] = field(default_factory=dict)
    released: bool = False
    layout: Layout = field(default_factory=ImageFolders)
    metric: str = "accuracy"
    reference: str | None = None
    score_note: str = ""  # shown beside every score
    published_samples: int = 0  # what the published scores are over, where `whole` does not say
    border: int = 0  # pixels that are cut off before a model sees a packed image
    is_benchmark: bool = True
    under_imagenet_terms: bool = False  # though its images are not ImageNet's own

    @property
    def from_imagenet(self) -> bool:
        return self.about.from_imagenet or self.under_imagenet_terms

    @property
    def is_packed(self) -> bool:
        return self.recipe is None or self.released

    @property
    def options(self) -> tuple[str, ...]:
        """The arguments of `build` that mean something here."""
        own = [*(() if self.source.bundled else ("source",)), *self.source.options, *self.source.choices]
        own += ["split"] * ("test" in self.whole) + ["resolution"] * bool(self.resolutions)
        own += ["recipe"] * bool(self.recipes)
        if self.recipe and not self.released:
            own += [file.option for recipe in (self.recipe, *self.recipes) for file in recipe.outside_files]
            own += _CORRUPTING if self.recipe.frames else (*_CORRUPTING, "plugin")
        elif self.released:
            own += "corruptions", "severities"
        return tuple(dict.fromkeys((*own, *_STORING, *_DESCRIBING)))

    def at_resolution(self, resolution: int) -> Self:
        recipe, title = self.resolutions[resolution]
        about = msgspec.structs.replace(self.about, title=title)
        return replace(self, recipe=recipe, preparation=recipe.preparation, about=about)

    def citing(self, used: Sequence[Corruption]) -> Self:
        """With the papers of those that were published apart. One that is built alone also gives the title."""
        papers = [each.own_paper for each in used if each.own_paper]
        title = papers[0][0] if self.is_benchmark and len(papers) == len(used) == 1 else self.about.title
        citations = (*(citation for _, citation in papers), *self.about.citations)
        return replace(self, about=msgspec.structs.replace(self.about, title=title, citations=citations))

    def with_recipe(self, recipe: Recipe) -> Self:
        """As `--recipe` makes it. A benchmark keeps its title only under its own recipe."""
        assert self.recipe
        citations = tuple(recipe.citation if each == self.recipe.citation else each for each in self.about.citations)
        about = msgspec.structs.replace(self.about, citations=citations)
        if self.is_benchmark and (recipe.altered or recipe.name != self.recipe.name):
            kind = "an altered" if recipe.altered else "the"
            title = f"{about.title.removesuffix('-C')} under {kind} {recipe.name} recipe"
            about = msgspec.structs.replace(about, title=title)
        suite = replace(self, recipe=recipe, about=about)
        return replace(suite, preparation=recipe.preparation, format=recipe.storage) if self.follows_recipe else suite
