"""The existing test sets that `pack` freezes as they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

from build_c.manifests import kinds
from build_c.manifests.manifest import About
from build_c.sources.datasets.mapped_sets import objectnet_listing, vid_robust_listing, ytbb_robust_listing
from build_c.sources.datasets.wordnet_sets import some_classes_listing, v2_listing, wordnet_listing
from build_c.sources.listing import Listing
from build_c.sources.rules import OpenedSource, SourceRules
from build_c.suites.layouts import ImageFolders
from build_c.suites.suite import Suite


def _packed(
    name: str, about: About, labelling: Callable[[OpenedSource], Listing], choices: tuple[str, ...] = (), **rest: Any
) -> Suite:
    rules = SourceRules(labelling, choices=choices, files_only=True)
    return Suite(name, about, rules, None, None, f"{name}-packed", kind=kinds.PACKED, **rest)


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
_COLLAPSE = (
    "The ImageNet testbed merges a model's 1,000 outputs into this set's classes for its clean figure too. "
    "A clean figure here needs the exact ImageNet class, so it can be lower than the testbed's."
)
_UNMAPPED_ANCHORS = (
    "The testbed counts as errors the 78 of 2,169 anchors that no ImageNet class fits. "
    "They are left out here: multiply an accuracy by 2,091/2,169 to compare."
)

PACKED = (
    _packed(
        "imagenet-a",
        About("ImageNet-A", _OWNERS, (_ADVERSARIAL,), False),
        partial(some_classes_listing, class_list="imagenet-a"),
        whole={None: 7_500},
        under_imagenet_terms=True,
    ),
    _packed(
        "imagenet-r",
        About("ImageNet-R", _OWNERS, (_RENDITIONS,), False),
        partial(some_classes_listing, class_list="imagenet-r"),
        whole={None: 30_000},
        under_imagenet_terms=True,
    ),
    _packed(
        "imagenet-sketch",
        About("ImageNet-Sketch", _OWNERS, (_SKETCH,), False),
        wordnet_listing,
        whole={None: 50_889},
        under_imagenet_terms=True,
        layout=ImageFolders("JPEG"),
    ),
    _packed(
        "imagenet-v2",
        About("ImageNetV2", _OWNERS, (_V2,), False),
        v2_listing,
        choices=("edition",),
        score_note="ImageNetV2 has three versions, whose scores differ by several points.",
        whole={None: 10_000},
        under_imagenet_terms=True,
        layout=ImageFolders("jpeg", numbered=True),
    ),
    _packed(
        "stylized-imagenet",
        About("Stylized-ImageNet", _IMAGENET, (_STYLIZED,), True),
        wordnet_listing,
        format="png",
        whole={None: 50_000},
    ),
    _packed(
        "objectnet",
        About("ObjectNet", _OBJECTNET_TERMS, (_OBJECTNET,), False),
        objectnet_listing,
        format="png",
        whole={None: 18_574},
        border=2,
        score_note=_COLLAPSE,
    ),
    _packed(
        "imagenet-vid-robust",
        About("ImageNet-Vid-Robust", _IMAGENET, (_ACROSS_TIME,), True),
        vid_robust_listing,
        score_note=_COLLAPSE,
        layout=ImageFolders("JPEG"),
    ),
    _packed(
        "ytbb-robust",
        About("YTBB-Robust", _YOUTUBE, (_ACROSS_TIME,), False),
        ytbb_robust_listing,
        score_note=f"{_COLLAPSE} {_UNMAPPED_ANCHORS}",
    ),
)
