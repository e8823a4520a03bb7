"""Write images in each form that a source can have, and see how build-c reads them."""

import gzip
import io
import json
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import build_c
from build_c.suites import SUITES
from tests.support import run


def encoded(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, kind, **options)
    return buffer.getvalue()


DOT = encoded(np.zeros((2, 2, 3), np.uint8))


def dots(*names):
    return dict.fromkeys(names, DOT)


def turned(pixels, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return encoded(pixels, "JPEG", exif=exif)


def write(path, files):
    """A folder, a zip or a tar, as the name says. Values that are not bytes are written as JSON."""
    path = Path(path)
    files = {name: v if isinstance(v, bytes) else json.dumps(v).encode() for name, v in files.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif ".tar" in path.suffixes:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def parquet(contents, names, classes=None, image="image", **labels):
    table = pa.table({image: [{"bytes": c, "path": n} for c, n in zip(contents, names, strict=True)], **labels})
    if classes:
        features = {"label": {"names": classes, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


def idx(array, zipped=False):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
    return gzip.compress(content, mtime=0) if zipped else content


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def labels_of(suite, source, **options):
    """The label of each key, or -1."""
    return {key: label for key, _, label in build_c.generate(suite, "clean", source=source, **options)}


def build_clean(suite, source, **options):
    if SUITES[suite].recipe:
        options["corruptions"] = "clean"
    return build_c.build(suite, source=source, out=tempfile.mkdtemp(dir="."), workers=1, **options)


def manifest_of(suite, source, **options):
    return json.loads((build_clean(suite, source, **options) / "manifest.json").read_bytes())


def messages(suite, source, *flags, status=0):
    """What the command prints to stderr. `suite` may be `pack --as NAME`."""
    out = tempfile.mkdtemp(dir=".")
    only_clean = [] if suite.startswith("pack") else ["--corruptions", "clean"]
    return run(*suite.split(), "--source", source, "--out", out, "--workers", 1, *only_clean, *flags, status=status).err


def assert_stops(suite, source, *flags, naming, status=2):
    """Check that the command fails, and that its last message has each of the words in `naming`."""
    error = messages(suite, source, *flags, status=status).splitlines()[-1]
    assert all(word in error for word in naming.split()), error
