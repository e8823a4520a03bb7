"""`--subset`: a list of image names, as people write them."""

from collections import defaultdict
from pathlib import Path

from build_c.builders.sources.keys import normalised, original_name, without_extension
from build_c.builders.sources.listing import Sample
from build_c.errors import UsageError, some_of
from build_c.tables import read_rows


def read_subset(path: Path, samples: list[Sample]) -> set[str]:
    known = defaultdict(list)
    for sample in samples:
        name = original_name(sample.key)
        for spelling in {name, name.rpartition("/")[2]}:
            known[spelling].append(sample.key)
    names = [normalised(row.cells[0]) for row in read_rows(path)]
    found = {name: known.get(name) or known.get(without_extension(name), []) for name in names}
    if missing := [name for name, keys in found.items() if not keys]:
        raise UsageError(f"{path} names images that the source does not hold: {some_of(missing)}.")
    return {key for keys in found.values() for key in keys}
