"""Building straight to an address: the digest, the time over a local build, and the peak on the local disk.

Start the server yourself, and point the client at it as for any build. Each build gets a new name under ADDRESS.
The Hub does not take a file twice, so a stand-in for it must forget its files between the turns.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from measuring import linked_source, photographs, print_table
from turns import in_turns, ratio


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    digest: str


def megabytes(folder: Path) -> float:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).stat().st_size
    return total / 1e6


def build(flags: list[object], address: str | None, _turn: int) -> Run:
    """The whole command. Its output, cache and temporary folders are watched."""
    scratch, peak = Path(tempfile.mkdtemp()), 0.0
    out = f"{address}{uuid.uuid4().hex[:8]}" if address else scratch / "out"
    arguments = ["imagenet", *flags, "--out", out, "--json"]
    environment = os.environ | dict.fromkeys(("HF_ASSETS_CACHE", "HF_XET_CACHE", "TMPDIR"), str(scratch))
    command = [sys.executable, "-m", "build_c", *map(str, arguments)]
    with ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        running = pool.submit(subprocess.run, command, env=environment, capture_output=True, text=True)
        while not wait([running], timeout=0.25).done:
            peak = max(peak, megabytes(scratch))
        seconds, done = time.perf_counter() - started, running.result()
    peak = max(peak, megabytes(scratch))
    shutil.rmtree(scratch)
    if done.returncode:
        sys.exit(done.stderr)
    print(f"{out}: {seconds:.1f} s", file=sys.stderr)
    return Run(seconds, peak, json.loads(done.stdout)["digest"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder with JPEG photographs, repeated under new names")
    parser.add_argument("addresses", nargs="+", metavar="ADDRESS", help="such as s3://bucket/ or hf://datasets/ORG/")
    parser.add_argument("--images", type=int, default=800)
    parser.add_argument("--shard-size", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2, help="leave a core for the server, if it runs here")
    parser.add_argument("--corruptions", default="all")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = linked_source(options.photos, options.images, Path(scratch))
        flags = ["--source", source, "--corruptions", options.corruptions, "--severities", "1-5"]
        flags += ["--shard-size", options.shard_size, "--workers", options.workers]
        sides = {name or "a folder": partial(build, flags, name) for name in (None, *options.addresses)}
        runs = in_turns(sides, options.turns)
    if len({run.digest for side in runs.values() for run in side}) != 1:
        sys.exit("The digests differ.")
    seconds, rows = {name: [run.seconds for run in side] for name, side in runs.items()}, []
    for name, side in runs.items():
        over_local = ratio(seconds[name], seconds["a folder"]) if options.turns > 1 else ""
        times = ", ".join(f"{each:.1f}" for each in seconds[name])
        rows.append([name, times, over_local, f"{max(run.peak_megabytes for run in side):,.0f}"])
    print_table(["to", "seconds", "over a local build", "peak on disk, MB"], rows)


if __name__ == "__main__":
    main()
