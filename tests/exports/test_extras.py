import io

import numpy as np
from PIL import Image

import build_c
from build_c import export
from tests.remote.folders import files_in
from tests.sources.forms import encoded, write
from tests.support import photo

IMAGE = encoded(photo(12, 16))
DEEP_MASK = encoded(np.arange(12 * 16, dtype=np.uint16).reshape(12, 16) * 300)


def palette_mask():
    mask, content = Image.fromarray(photo(12, 16)).quantize(5), io.BytesIO()
    mask.save(content, "PNG")
    return content.getvalue()


def exported(source, tmp_path, **options):
    options |= {"out": tmp_path / "built", "corruptions": "contrast", "severities": "1,2", "workers": 1}
    export(build_c.build("folder", source=source, **options), out=tmp_path / "out")
    return tmp_path / "out"


def test_mmsegmentations_rule_pairs_each_image_with_its_unchanged_mask(tmp_path):
    masks = {"bonn/bonn_01": DEEP_MASK, "ulm/ulm_01": palette_mask()}
    source = write(tmp_path / "images", {f"{name}_leftImg8bit.png": IMAGE for name in masks})
    given = write(tmp_path / "gt", {f"{name}_gtFine_labelTrainIds.png": mask for name, mask in masks.items()})
    out = exported(source, tmp_path, masks=given)
    for variant in ("clean/0", "contrast/1", "contrast/2"):
        stems = [name.removesuffix(".png") for name in files_in(out / variant)]
        paired = {stem: (out / "masks" / f"{stem}.png").read_bytes() for stem in stems}
        assert paired == {f"{name}_leftImg8bit": mask for name, mask in masks.items()}


def test_a_webdatasets_other_members_are_written_once(tmp_path):
    extras = {"s0.txt": b"a caption", "s0.json": b'{"a": 1}', "s0.seg.png": DEEP_MASK}
    out = exported(write(tmp_path / "in.tar", {"s0.png": IMAGE, **extras}), tmp_path)
    assert files_in(out / "extras") == extras
    assert files_in(out / "contrast").keys() == {"1/s0.png", "2/s0.png"}
