"""The suites that this installation knows."""

from build_c import checks
from build_c.errors import unknown_name
from build_c.recipes.catalogue import outside_files
from build_c.suites.corrupted import CORRUPTED
from build_c.suites.packed import PACKED
from build_c.suites.released import RELEASED
from build_c.suites.suite import Suite

SUITES = {suite.name: suite for suite in (*CORRUPTED, *PACKED, *RELEASED)}


def find_suite(name: str) -> Suite:
    if checks.text("The suite", name).lower() not in SUITES:
        raise unknown_name("suite", name, SUITES)
    return SUITES[name.lower()]


def locating_options() -> tuple[str, ...]:
    """The options that say where a manifest's inputs are. It decides all the others itself."""
    of_sources = (option for suite in SUITES.values() for option in suite.source.options)
    return tuple(dict.fromkeys(("source", *of_sources, "plugin", *(file.option for file in outside_files()))))
