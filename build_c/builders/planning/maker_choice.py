"""Choosing a build's maker, and loading the outside files that its variants need."""

from collections.abc import Sequence

from msgspec.structs import replace

from build_c import checks
from build_c.builders.execution.maker import Maker, Packer, ReleasePacker
from build_c.builders.planning.spec import BuildSpec
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.manifest import Settings
from build_c.recipes.variant_choice import corruptions_in
from build_c.sources.listing import Listing
from build_c.variants import Variant


def maker_for(
    spec: BuildSpec, settings: Settings, listing: Listing, variants: Sequence[Variant], earlier: Settings | None
) -> Maker:
    """Its settings are the given ones, with what these variants and the earlier work add to them."""
    suite, recipe = spec.suite, spec.suite.recipe
    if recipe is None:
        return Packer(settings, None)
    if listing.released:
        return ReleasePacker(settings, recipe, suite.preparation, files=listing.released)
    if listing.spatial and suite.preparation and not spec.reproduces:
        raise UsageError(
            f"The recipe {recipe.name} resizes the images, but their {listing.spatial} are carried unchanged; "
            "add --keep-size."
        )
    corruptions = corruptions_in(recipe, variants)
    hashes, outside = dict(earlier.outside_files) if earlier else {}, {}
    for file in dict.fromkeys(file for corruption in corruptions for file in corruption.needs):
        outside[file.option], found = file.load(spec.asset_paths.get(file.option))
        if other := [name for name, sha256 in found.items() if hashes.setdefault(name, sha256) != sha256]:
            raise BuildCError(
                f"{checks.flag(file.option)} is not what the dataset was built with: the hash of {some_of(other)} "
                f"is {found[other[0]]}, not {hashes[other[0]]}."
            )
    varying = {*(earlier.machine_dependent if earlier else ()), *(c.name for c in corruptions if not c.portable)}
    from_plugins = {name for plugin in recipe.plugins for name in plugin.corruptions}
    settings = replace(
        settings, assets=dict(sorted(hashes.items())), machine_dependent=tuple(sorted(varying - from_plugins))
    )
    return Maker(settings, recipe, suite.preparation, suite.source.upright, outside)
