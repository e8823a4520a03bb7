"""All suites, by name."""

from build_c.errors import unknown_name
from build_c.recipes.registry import RECIPES
from build_c.suites.computed import COMPUTED_SUITES
from build_c.suites.packed import PACKED_SUITES, RELEASED_SUITES
from build_c.suites.suite import Suite

SUITES = {suite.name: suite for suite in (*COMPUTED_SUITES, *PACKED_SUITES, *RELEASED_SUITES)}


def find_suite(name: str) -> Suite:
    """Return the suite with this name, in any letter case."""
    if name.lower() not in SUITES:
        raise unknown_name("suite", name, SUITES)
    return SUITES[name.lower()]


def options_of_other_suites(*suites: Suite) -> set[str]:
    """Return the options of `build` that some suite takes, but none of these."""
    taken = {option for suite in suites for option in suite.options}
    return {option for suite in SUITES.values() for option in suite.options} - taken


def locating_options() -> tuple[str, ...]:
    """Return the options that say where a manifest's input files are. The manifest decides all other options."""
    source_options = [option for suite in SUITES.values() for option in suite.source.options]
    asset_options = [asset.option for recipe in RECIPES for asset in recipe.assets]
    return tuple(dict.fromkeys(["source", *source_options, "plugin", *asset_options]))
