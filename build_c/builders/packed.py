"""The existing test sets that `pack` freezes: what a card says about each."""

from dataclasses import dataclass
from typing import Literal

from build_c.manifests.manifest import About


@dataclass(frozen=True)
class PackedSet:
    """`samples` is the size of the whole set, where it has a fixed one."""

    about: About
    format: Literal["jpeg", "png"]
    samples: int | None


def _bibtex(key: str, title: str, authors: str, venue: str, year: int) -> str:
    fields = {"title": title, "author": authors.replace(", ", " and "), "booktitle": venue, "year": year}
    lines = ",\n".join(f"  {field} = {{{value}}}" for field, value in fields.items())
    return f"@inproceedings{{{key},\n{lines}\n}}"


_OWNERS = "The images remain their owners'; check the terms of your download before you share them."
_IMAGENET = (
    "The images derive from ImageNet, whose terms allow non-commercial research and education, "
    "and sharing only with people who accept those terms."
)
_ACROSS_TIME = _bibtex(
    "shankar2021time",
    "Do Image Classifiers Generalize Across Time?",
    "Vaishaal Shankar, Achal Dave, Rebecca Roelofs, Deva Ramanan, Benjamin Recht, Ludwig Schmidt",
    "ICCV",
    2021,
)
_ADVERSARIAL = _bibtex(
    "hendrycks2021nae",
    "Natural Adversarial Examples",
    "Dan Hendrycks, Kevin Zhao, Steven Basart, Jacob Steinhardt, Dawn Song",
    "CVPR",
    2021,
)
_RENDITIONS = _bibtex(
    "hendrycks2021many",
    "The Many Faces of Robustness: A Critical Analysis of Out-of-Distribution Generalization",
    "Dan Hendrycks, Steven Basart, Norman Mu, Saurav Kadavath, Frank Wang, Evan Dorundo, Rahul Desai, "
    "Tyler Zhu, Samyak Parajuli, Mike Guo, Dawn Song, Jacob Steinhardt, Justin Gilmer",
    "ICCV",
    2021,
)
_SKETCH = _bibtex(
    "wang2019learning",
    "Learning Robust Global Representations by Penalizing Local Predictive Power",
    "Haohan Wang, Songwei Ge, Zachary Lipton, Eric P. Xing",
    "NeurIPS",
    2019,
)
_V2 = _bibtex(
    "recht2019imagenet",
    "Do {ImageNet} Classifiers Generalize to {ImageNet}?",
    "Benjamin Recht, Rebecca Roelofs, Ludwig Schmidt, Vaishaal Shankar",
    "ICML",
    2019,
)
_STYLIZED = _bibtex(
    "geirhos2019texture",
    "{ImageNet}-trained {CNNs} are biased towards texture; increasing shape bias improves accuracy and robustness",
    "Robert Geirhos, Patricia Rubisch, Claudio Michaelis, Matthias Bethge, Felix A. Wichmann, Wieland Brendel",
    "ICLR",
    2019,
)
_OBJECTNET = _bibtex(
    "barbu2019objectnet",
    "{ObjectNet}: A large-scale bias-controlled dataset for pushing the limits of object recognition models",
    "Andrei Barbu, David Mayo, Julian Alverio, William Luo, Christopher Wang, Dan Gutfreund, "
    "Josh Tenenbaum, Boris Katz",
    "NeurIPS",
    2019,
)
_OBJECTNET_TERMS = (
    "ObjectNet's licence derives from Creative Commons Attribution 4.0, with two more clauses: it may never "
    "be used to tune a model's parameters, and an image may be posted only with its red border."
)
_YOUTUBE = f"The frames come from the videos of YouTube-BoundingBoxes. {_OWNERS}"

PACKED = {
    "imagenet-a": PackedSet(About("ImageNet-A", _OWNERS, (_ADVERSARIAL,)), "jpeg", 7_500),
    "imagenet-r": PackedSet(About("ImageNet-R", _OWNERS, (_RENDITIONS,)), "jpeg", 30_000),
    "imagenet-sketch": PackedSet(About("ImageNet-Sketch", _OWNERS, (_SKETCH,)), "jpeg", 50_889),
    "imagenet-v2": PackedSet(About("ImageNetV2", _OWNERS, (_V2,)), "jpeg", 10_000),
    "stylized-imagenet": PackedSet(About("Stylized-ImageNet", _IMAGENET, (_STYLIZED,), True), "png", 50_000),
    "objectnet": PackedSet(About("ObjectNet", _OBJECTNET_TERMS, (_OBJECTNET,)), "png", 18_574),
    "imagenet-vid-robust": PackedSet(About("ImageNet-Vid-Robust", _IMAGENET, (_ACROSS_TIME,), True), "jpeg", None),
    "ytbb-robust": PackedSet(About("YTBB-Robust", _YOUTUBE, (_ACROSS_TIME,)), "jpeg", None),
}
