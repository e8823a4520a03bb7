"""transformers' classifiers, detectors and segmenters, each with its own image processor."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.evaluation.models.model import Batch, Model, failing_as
from build_c.evaluation.models.networks import Placed, resized_whole
from build_c.evaluation.models.wanted import Wanted, unwrapped

_SWATCH_SIDE = 301  # no processor's own size

Resize = Callable[[Any, tuple[int, ...] | None, str], Any]


def load(wanted: Wanted) -> Model:
    heads = {"classifier": _classifier, "detector": _detector, "segmenter": _segmenter}
    if wanted.head not in heads:
        raise UsageError(f"This dataset needs a {wanted.head}, which no transformers model is; give a file.py:name.")
    return heads[wanted.head](wanted)


def _classifier(wanted: Wanted) -> Model:
    placed, processor = open_network(wanted, "an image classifier", "ImageClassification")
    prepare = preparation(placed, processor, resized_whole)
    model = placed.model_of_floats(lambda images: placed.network(pixel_values=prepare(images)))
    return replace(model, class_names=unwrapped(placed.network).config.id2label)


def _detector(wanted: Wanted) -> Model:
    placed, processor = open_network(wanted, "a detector", "ObjectDetection")

    def boxes(outputs: Any, sizes: list[tuple[int, ...]]) -> Any:
        return processor.post_process_object_detection(outputs, threshold=0, target_sizes=sizes)

    return _processed(placed, processor, boxes)


def _segmenter(wanted: Wanted) -> Model:
    placed, processor = open_network(wanted, "a segmenter", "SemanticSegmentation", "UniversalSegmentation")

    def masks(outputs: Any, sizes: list[tuple[int, ...]]) -> Any:
        if "logits" in outputs and outputs.logits.shape[1] == 1:  # of which the processor would take the highest
            return torch.cat([torch.zeros_like(outputs.logits), outputs.logits], dim=1)
        return torch.stack(processor.post_process_semantic_segmentation(outputs, target_sizes=sizes))

    if getattr(processor, "do_center_crop", False):  # the mask covers the whole image
        processor.do_center_crop, processor.size = False, processor.crop_size
    saved, _ = pretrained(processor.get_image_processor_dict, wanted)  # transformers drops the older spelling
    if getattr(processor, "do_reduce_labels", False) or saved.get("reduce_labels"):
        return replace(_processed(placed, processor, masks), mask_values="ade20k")
    ignored = getattr(unwrapped(placed.network).config, "semantic_loss_ignore_index", saved.get("ignore_index"))
    return replace(_processed(placed, processor, masks), unlabelled=() if ignored in (None, 255) else (ignored,))


def preparation(placed: Placed, processor: Any, resize: Resize) -> Callable[[Any], Any]:
    """What a processor does to an image, but for its crop, as a differentiable function on the device."""
    # Black and the three primaries show all that it does to values, be it an offset or BGR.
    swatches = [Image.new("RGB", (_SWATCH_SIDE,) * 2, colour) for colour in ("#000", "#f00", "#0f0", "#00f")]
    processed = processor(swatches, return_tensors="pt")["pixel_values"].to(placed.device, placed.dtype)
    height, width = processed.shape[2:]
    black, *primaries = processed[:, :, height // 2, width // 2, None, None]
    steps = [primary - black for primary in primaries]
    size = None if height == _SWATCH_SIDE else (height, width)
    mode = "bilinear" if getattr(processor, "resample", None) == Image.Resampling.BILINEAR else "bicubic"
    if size:
        log.info(f"Images that are not {height}×{width} are resized whole for {placed.name}.")

    def prepare(images: Any) -> Any:
        channels = resize(images, size, mode).expand(-1, 3, -1, -1).split(1, dim=1)
        return sum((channel * step for channel, step in zip(channels, steps, strict=True)), black)

    return prepare


def _processed(placed: Placed, processor: Any, finish: Callable[[Any, Any], Any]) -> Model:
    def run(batch: Batch) -> Any:
        images = [Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3))) for image in batch]
        inputs = processor(images=images, return_tensors="pt").to(device=placed.device, dtype=placed.dtype)
        with placed.computing():
            outputs = placed.network(**inputs)
        for key, value in list(outputs.items()):  # half precision is too coarse for positions in pixels
            if torch.is_tensor(value) and value.is_floating_point():
                outputs[key] = value.float()
        return finish(outputs, [batch.shape[1:3]] * len(batch))

    return replace(placed.model(run), class_names=unwrapped(placed.network).config.id2label)


def open_network(wanted: Wanted, kind: str, *heads: str) -> tuple[Placed, Any]:
    """The network, which must have one of these heads, and its image processor."""
    config = pretrained(transformers.AutoConfig.from_pretrained, wanted)
    loaders = [getattr(transformers, f"AutoModelFor{head}") for head in heads]
    loader = next((each for each in loaders if type(config) in each._model_mapping), None)
    if loader is None:
        raise UsageError(f"This dataset needs {kind}, and {wanted.name} is a {config.model_type} model.")
    processor = pretrained(transformers.AutoImageProcessor.from_pretrained, wanted)
    if not wanted.is_named:
        return Placed(wanted.source, wanted), processor
    network, loading = pretrained(loader.from_pretrained, wanted, dtype=torch.float32, output_loading_info=True)
    if missing := sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise UsageError(f"{wanted.name} was not trained as {kind}: it has no weights for {some_of(missing, 3)}.")
    return Placed(network, wanted), processor


def pretrained(read: Callable[..., Any], wanted: Wanted, **options: Any) -> Any:
    """A part of a model, from its id or folder, or from those that a network was loaded from."""
    address = wanted.source if wanted.is_named else unwrapped(wanted.source).name_or_path
    address, _, revision = (address, "", "") if Path(address).exists() else address.partition("@")
    with failing_as(f"transformers cannot load {wanted.name}"):
        return read(address, revision=revision or "main", trust_remote_code=False, **options)
