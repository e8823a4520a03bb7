"""The three kinds of dataset, by where their images come from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """What follows from how a dataset came about.

    build-c itself makes the images of a `computed` one, with a seed and a storage format; `pack` freezes the others.
    One that `has_corruptions` has a recipe, and images of the size that a model sees; otherwise it is one test set
    of photographs as they came. Unless it `needs_clean`, it may lack the clean images.
    `images` is its word in results, `described` the same for people, and `origin` its line in `info`.
    """

    computed: bool
    has_corruptions: bool
    needs_clean: bool
    images: str
    described: str
    origin: str = ""


BUILT = Kind(
    computed=True,
    has_corruptions=True,
    needs_clean=True,
    images="rebuild",
    described="a rebuild",
    origin="a seeded rebuild, not released files",
)
PACKED = Kind(
    computed=False, has_corruptions=False, needs_clean=True, images="released", described="the released files"
)
RELEASED = Kind(
    computed=False,
    has_corruptions=True,
    needs_clean=False,
    images="released",
    described="the released files",
    origin="the released files; their layout, counts and labels were checked",
)


def kind_of(*, has_recipe: bool, released: bool) -> Kind:
    """From the two facts that manifests and results store."""
    if released:
        return RELEASED
    return BUILT if has_recipe else PACKED
