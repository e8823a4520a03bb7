"""Sequences as H.264 video, with the encoder settings of ImageNet-P's release."""

import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import loky

from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings
from build_c.manifests.pixels import sample_pixels
from build_c.manifests.shards import StoredSample
from build_c.variants import Variant


def find_ffmpeg() -> str:
    if not (ffmpeg := shutil.which("ffmpeg")):
        raise BuildCError("Sequences are exported as MP4 video: install ffmpeg, with libx264.")
    return ffmpeg


def write_videos(
    videos: Iterator[tuple[Path, StoredSample]], settings: Settings, variant: Variant, *, grainy: bool
) -> None:
    ffmpeg = find_ffmpeg()

    def write(video: tuple[Path, StoredSample]) -> None:
        path, sample = video
        frames = sample_pixels(settings, variant, sample)
        _, height, width, _ = frames.shape
        # The release was made from PNG frames, for which ffmpeg keeps the colour at full resolution.
        command = [
            *(ffmpeg, "-v", "error", "-n", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}"),
            *("-framerate", "1", "-i", "pipe:", "-c:v", "libx264", "-preset", "veryslow", "-pix_fmt", "yuv444p"),
            *(("-tune", "grain") if grainy else ("-crf", "20")),
            *("-threads", "1", f"file:{path.absolute()}"),
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(command, input=frames.tobytes(), capture_output=True)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise BuildCError(f"ffmpeg could not write {path.name}: {cause or 'it was stopped'}.")

    cores = loky.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        while batch := list(islice(videos, 4 * cores)):
            list(pool.map(write, batch))
