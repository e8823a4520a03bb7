# ruff: noqa
# fmt: off
from build_c.sources.listing import Listing as Listing, Location as Location, ReleasedFiles as ReleasedFiles, Sample as Sample, SourceRequest as SourceOptions  # SHIM
