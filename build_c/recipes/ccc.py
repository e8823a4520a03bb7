"""The recipe of Continuously Changing Corruptions (Press et al. 2023): ImageNet-C's, at every quarter of a severity."""

from dataclasses import replace

from build_c.recipes.imagenet import COMMON
from build_c.recipes.recipe import BENCHMARK, Recipe
from build_c.recipes.streams import StreamRules

_CITATION = """@inproceedings{press2023rdumb,
  title     = {{RDumb}: A simple approach that questions our progress in continual test-time adaptation},
  author    = {Press, Ori and Schneider, Steffen and K{\\"u}mmerer, Matthias and Bethge, Matthias},
  booktitle = {Advances in Neural Information Processing Systems},
  year      = {2023}
}"""

_CORRUPTIONS = {each.name: each for each in COMMON.corruptions if each.group == BENCHMARK and each.name != "brightness"}
_CORRUPTIONS["frost"] = replace(_CORRUPTIONS["frost"], fixed={"recompressed": True})

CCC = Recipe(
    "ccc",
    tuple(_CORRUPTIONS.values()),
    storage="jpeg",
    citation=_CITATION,
    has_mce=False,
    score_note=(
        "This is a rebuild of CCC by the published generator's rules. The streams that its authors hosted seem to have "
        "followed another schedule, so only the means of whole streams compare with published scores."
    ),
    stream=StreamRules(
        walks="ccc-walks.csv",
        difficulties={"easy": 40, "medium": 20, "hard": 0},
        default_difficulty="medium",
        speeds=(1000, 2000, 5000),
        seeds=(43, 44, 45),
        images=7_500_000,
        shard_images=25_000,
        stored_names={"elastic_transform": "elastic", "jpeg_compression": "jpeg"},
    ),
)
