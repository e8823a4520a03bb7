"""ImageNet-P's sequences as H.264 video, with the release's encoder settings."""

import io
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import loky
from PIL import Image

from build_c.errors import BuildCError
from build_c.manifests.shards import StoredSample

_SIZE = (224, 224)


def find_ffmpeg() -> str:
    if not (ffmpeg := shutil.which("ffmpeg")):
        raise BuildCError("ImageNet-P's release is MP4 video: install ffmpeg, with libx264, to export it.")
    return ffmpeg


def write_videos(videos: Iterator[tuple[Path, StoredSample]], frames: tuple[str, ...], *, noise: bool) -> None:
    # The release was made from PNG frames, for which ffmpeg keeps the colour at full resolution.
    command = [
        *(find_ffmpeg(), "-v", "error", "-n", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "224x224"),
        *("-framerate", "1", "-i", "pipe:", "-c:v", "libx264", "-preset", "veryslow", "-pix_fmt", "yuv444p"),
        *(("-tune", "grain") if noise else ("-crf", "20")),
        *("-threads", "1"),
    ]

    def write(video: tuple[Path, StoredSample]) -> None:
        path, sample = video
        images = [Image.open(io.BytesIO(sample.members[frame]), formats=("JPEG", "PNG")) for frame in frames]
        if any(image.size != _SIZE for image in images):
            raise ValueError(sample.key)
        pixels = b"".join(image.convert("RGB").tobytes() for image in images)
        path.parent.mkdir(parents=True, exist_ok=True)
        done = subprocess.run([*command, f"file:{path.absolute()}"], input=pixels, capture_output=True)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise BuildCError(f"ffmpeg could not write {path.name}: {cause or 'it was stopped'}.")

    cores = loky.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        while batch := list(islice(videos, 4 * cores)):
            list(pool.map(write, batch))
