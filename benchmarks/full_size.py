"""ImageNet-C at full size with --manifest-only: every variant is computed, encoded and hashed, and none is stored."""

import argparse
import os
import tempfile
from pathlib import Path

from measuring import linked_source, photographs, print_table, timed_build


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder with JPEG photographs, repeated under new names")
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        single, source = (linked_source(options.photos, count, Path(scratch)) for count in (1, options.images))
        timed_build("imagenet", "--source", single)  # compiles
        run = timed_build("imagenet", "--source", source, "--workers", options.workers, "--manifest-only")
    print_table(
        [f"{options.images:,} images, 96 variants, {options.workers} workers", "measured"],
        [
            ["the whole command", f"{run.seconds / 60:.1f} min"],
            ["per image and worker", f"{run.seconds * options.workers / options.images * 1e3:.0f} ms"],
            ["peak memory of the main process", f"{run.main_megabytes:.0f} MB"],
            ["peak memory of a worker", f"{run.worker_megabytes:.0f} MB"],
        ],
    )


if __name__ == "__main__":
    main()
