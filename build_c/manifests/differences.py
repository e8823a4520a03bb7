# ruff: noqa
# fmt: off
from build_c.manifests.verification import settings_differences as settings_differences, shard_difference as shard_difference  # SHIM
