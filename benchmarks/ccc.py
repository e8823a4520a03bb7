"""An image of CCC against Pillow's decoding, cropping and resizing of the same photograph, on one core.

Our side is a build's whole task: it also corrupts twice, encodes, hashes and writes. A turn is ten steps from all over
a stream's 7,500, with 20 images each.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from measuring import linked_source, photographs, print_table
from PIL import Image
from turns import in_turns, ratio, stay_on_one_core

from build_c.builders.destinations import Folder
from build_c.builders.spec import make_spec
from build_c.builders.streams.plan import StreamPlan
from build_c.corruptions.stream import Stream
from build_c.recipes.ccc import CCC
from build_c.recipes.streams import random_crop

SPEED, STEPS_IN_TURN = 20, 10
STEPS = CCC.stream.images // CCC.stream.speeds[0]


def compared(difficulty: str, source: Path, scratch: Path, turns: int) -> list[str]:
    plan = StreamPlan(make_spec("ccc", {"source": str(source), "difficulty": difficulty, "speed": SPEED}), scratch)
    task = plan.task(0, plan.variants, Folder(scratch), skip_bad=False)
    starts = [SPEED * (number * STEPS // (turns * STEPS_IN_TURN)) for number in range(turns * STEPS_IN_TURN)]
    steps = [[range(start, start + SPEED) for start in starts[turn::turns]] for turn in range(turns)]
    sizes = []

    def ours(turn: int) -> float:
        started = time.process_time()
        results = [replace(task, positions=positions).run(scratch, 0) for positions in steps[turn]]
        seconds = time.process_time() - started
        sizes.extend(result.shards[0].size / SPEED for result in results)
        return seconds

    def pillow(turn: int) -> float:
        crops = []
        for position, _, sample in (draw for positions in steps[turn] for draw in plan.draws(positions)):
            with Image.open(sample.image.path) as image:
                left, top, width, height, _ = random_crop(*image.size, Stream(0, "", 0, str(position)))
            crops.append((sample.image.path, (left, top, left + width, top + height)))
        started = time.process_time()
        for path, box in crops:
            Image.open(path).convert("RGB").crop(box).resize((224, 224), Image.Resampling.BILINEAR)
        return time.process_time() - started

    for start in starts:  # compiles
        replace(task, positions=range(start, start + 1)).run(scratch, 0)
    own, peer = in_turns({"ours": ours, "Pillow": pillow}, turns).values()
    own_mean, peer_mean = (statistics.fmean(side) / (SPEED * STEPS_IN_TURN) for side in (own, peer))
    hours, gigabytes = own_mean * CCC.stream.images / 3600, statistics.fmean(sizes) * CCC.stream.images / 1e9
    times = [f"{1000 * own_mean:.2f}", f"{1000 * peer_mean:.2f}", ratio(own, peer)]
    return [difficulty, *times, f"{hours:.1f}", f"{gigabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder of JPEG photographs")
    parser.add_argument("--turns", type=int, default=20)
    options = parser.parse_args()
    stay_on_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        source = linked_source(options.photos, max(SPEED, len(options.photos)), Path(scratch))
        rows = [compared(each, source, Path(scratch), options.turns) for each in CCC.stream.difficulties]
    print_table(["difficulty", "ms an image", "Pillow", "times as long: at most 2", "hours a stream", "GB"], rows)


if __name__ == "__main__":
    main()
