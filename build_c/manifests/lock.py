# ruff: noqa
# fmt: off
from build_c.manifests.dataset import lock_dataset  # SHIM
claimed = lock_dataset  # SHIM
