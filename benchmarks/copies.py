"""`build-c corrupt` against a loop of imagecorruptions-imaug and Pillow, and at ten times the rows. One core.

Both sides read photographs and write JPEG files at quality 95, under the benchmark's 75 variants. In a turn, we run the
whole command on all photographs, and on one. The loop does one of them, and its time is scaled by the pixels.
"""

import argparse
import itertools
import math
import statistics
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measuring import ONE_THREAD, linked_source, photographs, print_table, timed_build
from peers import FOLDER, peer_python
from PIL import Image
from speed import started
from turns import in_turns, ratio, stay_on_one_core

ONE_CORE = ("corrupt", "--workers", 1)


def against_a_loop(photos: list[Path], turns: int, environments: Path, scratch: Path) -> None:
    pixels = [math.prod(Image.open(photo).size) for photo in photos]
    command = (*ONE_CORE, "--source", linked_source(photos, len(photos), scratch), "--images", "**")
    with started(peer_python(folder=environments), None, scratch / "peer.log") as peer:

        def loop(turn: int) -> float:
            number = turn % len(photos)
            return peer.ask("loop", image=photos[number].absolute()) * statistics.fmean(pixels) / pixels[number]

        def ours(turn: int) -> tuple[float, float]:
            whole, one = (timed_build(*command, *limit, **ONE_THREAD).seconds for limit in ((), ("--limit", 1)))
            return whole / len(photos), (whole - one) / (len(photos) - 1)

        Image.open(photos[0]).resize((64, 64)).save(scratch / "small.jpg")
        peer.ask("loop", image=scratch / "small.jpg")  # both sides compile first
        timed_build(*command, "--limit", 1)
        seconds = in_turns({"loop": loop, "ours": ours}, turns)
    rows = []
    for name, own in zip(("the whole command", "less its start-up"), zip(*seconds["ours"], strict=True), strict=True):
        medians = (f"{statistics.median(side) * 1000:,.0f}" for side in (own, seconds["loop"]))
        rows.append([name, *medians, ratio(seconds["loop"], own)])
    print_table([f"{len(photos)} photographs, 75 variants, ms for each", "build-c corrupt", "the loop", "ratio"], rows)


def parquet_source(photos: list[Path], count: int, scratch: Path) -> Path:
    """Each row's image is another file, because a number follows its end. Pages are as small as `datasets` writes."""
    path, contents = scratch / f"test-{count}.parquet", itertools.cycle([photo.read_bytes() for photo in photos])
    schema = pa.schema({"question": pa.string(), "image": pa.struct({"bytes": pa.binary(), "path": pa.string()})})
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, count, 100):
            rows = range(start, min(count, start + 100))
            rows = [{"question": f"Why {row}?", "image": {"bytes": next(contents) + b"%d" % row}} for row in rows]
            writer.write_table(pa.Table.from_pylist(rows, schema))
    return path


def at_ten_times(photos: list[Path], count: int, scratch: Path) -> None:
    rows = []
    for layout, make, images in (("parquet", parquet_source, "image"), ("tree", linked_source, "**")):
        options = (*ONE_CORE, "--images", images, "--corruptions", "contrast:3")
        runs = [timed_build(*options, "--source", make(photos, size, scratch)) for size in (1, count, 10 * count)]
        one, small, large = (run.seconds for run in runs)
        times = (f"{small:.1f}, {large:.1f}", f"{(large - one) / (small - one):.1f}×")
        rows.append([layout, *times, f"{runs[1].main_megabytes:.0f}, {runs[2].main_megabytes:.0f}"])
    print_table(
        [f"{count:,} and {10 * count:,} images, one variant", "seconds", "ratio, less start-up", "peak MB"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder of COCO's photographs")
    parser.add_argument("--turns", type=int, default=3, help="0 leaves out the loop")
    parser.add_argument("--rows", type=int, default=300, help="0 leaves out the larger sources")
    parser.add_argument("--environments", type=Path, default=FOLDER, help="where the peer is installed")
    arguments = parser.parse_args()
    stay_on_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.turns:
            against_a_loop(arguments.photos, arguments.turns, arguments.environments, Path(scratch))
        if arguments.rows:
            at_ten_times(arguments.photos, arguments.rows, Path(scratch))


if __name__ == "__main__":
    main()
