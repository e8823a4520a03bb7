# ruff: noqa
# fmt: off
from build_c.sources.reader import Release as Release, SourceRules as SourceRules, OpenedSource as OpenedSource  # SHIM
