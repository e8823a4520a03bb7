# ruff: noqa
# fmt: off
from build_c.manifests.manifest import BUILT as BUILT, PACKED as PACKED, RELEASED as RELEASED, kind_of as kind_of, DatasetKind  # SHIM
Kind = DatasetKind  # SHIM
