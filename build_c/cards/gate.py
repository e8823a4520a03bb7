"""ImageNet's terms: which datasets are under them, and how a gate on the Hub asks for them."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from build_c.manifests.manifest import About, Manifest
from build_c.suites import SUITES, credits

_CONSENT = "I accept ImageNet's terms, and will use these images only for non-commercial research or education"
GATE_FIELDS = {"extra_gated_prompt": credits.IMAGENET_TERMS, "extra_gated_fields": {_CONSENT: "checkbox"}}
# Validation and test images, training images, and Tiny ImageNet's validation images in class folders
_IMAGENET_NAME = re.compile(
    r"ILSVRC20[0-9]{2}_(val|test)_[0-9]{8}|(?<![a-z0-9])n[0-9]{8}(_|/(images/)?val_)[0-9]", re.IGNORECASE
)


def holds_imagenet(manifest: Manifest, keys: Iterable[str] = ()) -> bool:
    """Return whether ImageNet's terms apply. Before 0.4.0, only the `keys` of a user's own images could show it."""
    suite = SUITES.get(manifest.settings.suite)  # the digest does not cover `about`
    return manifest.about.from_imagenet or bool(suite and suite.from_imagenet) or names_show_imagenet(keys)


def with_imagenet_terms(about: About, keys: Iterable[str]) -> About:
    """Add ImageNet's terms and citation, if the names of the images show that some come from it."""
    if about.from_imagenet or not names_show_imagenet(keys):
        return about
    terms = f"{credits.IMAGENET_TERMS} {about.terms.removeprefix(credits.OWN_TERMS)}".strip()
    return replace(about, terms=terms, citations=(*about.citations, credits.IMAGENET), from_imagenet=True)


def names_show_imagenet(keys: Iterable[str]) -> bool:
    return any(map(_IMAGENET_NAME.search, keys))
