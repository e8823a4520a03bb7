"""`pack --as imagenet-c` on look-alikes ten times apart in their variants, against copying their archives."""

import argparse
import io
import itertools
import shutil
import tarfile
import tempfile
import time
from pathlib import Path

from measuring import print_table, timed_build
from PIL import Image

from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.preprocessing import resize_256_and_crop
from build_c.sources.classes import class_names


def jpegs(photos: list[Path]) -> list[bytes]:
    contents = []
    for path in photos:
        with Image.open(path) as image:
            resize_256_and_crop(image.convert("RGB"), 224).save(file := io.BytesIO(), "JPEG", quality=85)
        contents.append(file.getvalue())
    return contents


def write_look_alike(folder: Path, contents: list[bytes], images: int, variants: int) -> None:
    folder.mkdir()
    named = [(each, level) for each in IMAGENET.corruptions for level in each.severities][:variants]
    for family, members in itertools.groupby(named, key=lambda pair: pair[0].family or "extra"):
        with tarfile.open(folder / f"{family}.tar", "w", format=tarfile.GNU_FORMAT) as archive:
            for (corruption, level), number in itertools.product(members, range(images)):
                image = f"{class_names('imagenet')[number * 1000 // images]}/ILSVRC2012_val_{number + 1:08}.JPEG"
                member, content = (
                    tarfile.TarInfo(f"{corruption.name}/{level}/{image}"),
                    contents[number % len(contents)],
                )
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs")
    parser.add_argument("--images", type=int, default=3000)
    options = parser.parse_args()
    contents, rows = jpegs(sorted(options.photos.rglob("*.[jJ][pP]*[gG]"))[:50]), []
    for variants in (9, 90):
        with tempfile.TemporaryDirectory() as scratch:
            write_look_alike(download := Path(scratch, "download"), contents, options.images, variants)
            started = time.perf_counter()
            shutil.copytree(download, Path(scratch, "copy"))
            copying = time.perf_counter() - started
            shutil.rmtree(Path(scratch, "copy"))
            run = timed_build("pack", "--as", "imagenet-c", "--source", download)
        sizes = (f"{size:,.0f}" for size in run[1:])
        rows.append(
            [variants, f"{variants * options.images:,}", f"{run.seconds:.1f}", f"{run.seconds / copying:.1f}×", *sizes]
        )
    print_table(["variants", "files", "seconds", "over copying", "main process, MB", "worker, MB", "shards, MB"], rows)


if __name__ == "__main__":
    main()
