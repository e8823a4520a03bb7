# ruff: noqa
# fmt: off
from build_c.sources.samples import Listing as Listing, Location as Location, ReleasedFiles as ReleasedFiles, Sample as Sample, SourceOptions as SourceRequest  # SHIM
