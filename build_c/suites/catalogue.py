from build_c.suites.registry import SUITES as SUITES  # SHIM
from build_c.suites.registry import find_suite as find_suite  # SHIM
from build_c.suites.registry import locating_options as locating_options  # SHIM
