"""The export format of ImageNet-P: each sequence as an H.264 video, with the encoder settings of the release."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import loky

from build_c.errors import BuildCError, UsageError
from build_c.exports.folders import StemOf, name_samples, write_images
from build_c.exports.job import ExportJob
from build_c.manifests.images import decode_sample
from build_c.manifests.layouts import StoredSample
from build_c.variants import CLEAN, Variant


def write_videos(job: ExportJob) -> None:
    """Write `<corruption>/<key>.mp4`, and the clean images in class folders."""
    ffmpeg = shutil.which("ffmpeg")
    if not ffmpeg:
        raise BuildCError("Sequences are exported as MP4 video. Install ffmpeg, with libx264.")
    extension = "JPEG" if job.dataset.manifest.settings.format == "jpeg" else "png"
    if extension == "JPEG" and not job.partial:
        raise UsageError(
            "These frames are JPEG, so the videos would be compressed twice, unlike the release's. Build with "
            "--format=png, or add --partial to export them anyway."
        )
    stem_of = name_samples(job, extension)
    write_images(job, {CLEAN: _folder(CLEAN)}, extension, stem_of)
    cores = loky.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        for variant in job.dataset.variants:
            if variant != CLEAN:
                samples = job.samples(variant)
                while batch := list(islice(samples, 4 * cores)):  # `map` alone would read the whole variant at once
                    list(pool.map(partial(_write_video, job, ffmpeg, stem_of, variant), batch))


def _folder(variant: Variant) -> Path:
    if variant == CLEAN:
        return Path(str(variant))
    return Path(variant.corruption if variant.severity == 1 else f"{variant.corruption}_{variant.severity}")


def _write_video(job: ExportJob, ffmpeg: str, stem_of: StemOf, variant: Variant, sample: StoredSample) -> None:
    path = job.out / _folder(variant) / f"{stem_of(sample)}.mp4"
    frames = decode_sample(job.dataset.manifest.settings, variant, sample)
    _, height, width, _ = frames.shape
    corruption = job.corruption(variant)
    # The release was made from PNG frames, for which ffmpeg keeps the colour at full resolution.
    command = [
        *(ffmpeg, "-v", "error", "-n", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}"),
        *("-framerate", "1", "-i", "pipe:", "-c:v", "libx264", "-preset", "veryslow", "-pix_fmt", "yuv444p"),
        *(("-tune", "grain") if corruption and corruption.fresh_noise else ("-crf", "20")),
        *("-threads", "1", f"file:{path.absolute()}"),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(command, input=frames.tobytes(), capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise BuildCError(f"ffmpeg could not write {path.name}: {cause or 'it was stopped'}.")
