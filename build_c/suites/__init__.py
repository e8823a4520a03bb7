"""One declaration per suite: its source rules, recipe, storage, layout, task and terms."""

from build_c.suites.packed import refuse_released_source
from build_c.suites.registry import SUITES, find_suite, locating_options, options_of_other_suites
from build_c.suites.suite import Benchmark, Suite

__all__ = [
    "SUITES",
    "Benchmark",
    "Suite",
    "find_suite",
    "locating_options",
    "options_of_other_suites",
    "refuse_released_source",
]
