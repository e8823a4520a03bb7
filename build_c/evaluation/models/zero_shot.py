"""transformers' CLIP and SigLIP, which rank classes by the cosine between an image's and their prompts' embeddings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import transformers
from torch.nn.functional import normalize

from build_c.errors import UsageError
from build_c.evaluation.models.model import Model, failing_as
from build_c.evaluation.models.networks import resized_whole, without_gradients
from build_c.evaluation.models.transformers_models import open_network, preparation, pretrained
from build_c.evaluation.models.wanted import Wanted, unwrapped

_TEXTS_AT_ONCE = 256


def load(wanted: Wanted) -> Model:
    if wanted.head != "classifier":
        raise UsageError(f"This dataset needs a {wanted.head}, and {wanted.name} is a zero-shot classifier.")
    placed, processor = open_network(wanted, "a zero-shot classifier", "ZeroShotImageClassification")
    tokenizer = pretrained(transformers.AutoTokenizer.from_pretrained, wanted)
    prepare = preparation(placed, processor, _resized_in_8_bits)
    classes = torch.empty(0)

    def embedded(texts: list[str]) -> Any:
        network = unwrapped(placed.network)
        length = network.config.text_config.max_position_embeddings
        padding = "max_length" if network.config.model_type == "siglip" else "longest"  # SigLIP reads the last token
        tokens = tokenizer(texts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        return _direction(network.get_text_features(**tokens.to(placed.device)))

    def learn_classes(prompts: Sequence[Sequence[str]]) -> None:
        nonlocal classes
        texts = [text for of_class in prompts for text in of_class]
        with without_gradients(), failing_as(f"{wanted.name} failed on its prompts"):
            starts = range(0, len(texts), _TEXTS_AT_ONCE)
            embeddings = torch.cat([embedded(texts[start : start + _TEXTS_AT_ONCE]) for start in starts])
            classes = normalize(torch.stack([each.mean(dim=0) for each in embeddings.split(list(map(len, prompts)))]))

    def logits(images: Any) -> Any:
        network = unwrapped(placed.network)
        features = network.get_image_features(pixel_values=prepare(images))
        with torch.autocast(placed.device.type, enabled=False):  # the cosines of classes differ in the third digit
            return _direction(features) @ classes.T * network.logit_scale.float().exp()

    return replace(placed.model_of_floats(logits), learn_classes=learn_classes)


def _direction(features: Any) -> Any:
    return normalize(getattr(features, "pooler_output", features).float())  # before version 5 they are a bare tensor


def _resized_in_8_bits(images: Any, size: tuple[int, ...] | None, mode: str) -> Any:
    """As the processor does it: across, then down, and rounded after each. A gradient passes the rounding by."""
    if not size or images.shape[2:] == size:
        return images
    for step in ((images.shape[2], size[1]), size):
        images = resized_whole(images, step, mode)
        images = images + ((images * 255).round() / 255 - images).detach()
    return images
