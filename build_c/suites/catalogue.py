from build_c.suites.registry import SUITES as SUITES  # SHIM
