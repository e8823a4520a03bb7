"""transformers' classifiers, detectors and segmenters, each with its own image processor."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.models.model import Batch, Model, Placement, one_line
from build_c.evaluation.models.networks import Placed, place, resized_whole, resizing_note

_SWATCH_SIDE = 301  # no processor's own size


def classifier(source: Any, name: str, placement: Placement, restoring: ExitStack) -> Model:
    network, processor = _load(source, name, "an image classifier", "ImageClassification")
    placed = place(network, name, placement, restoring)
    # Black and the three primaries show all that a processor does to values, be it an offset or BGR.
    swatches = [Image.new("RGB", (_SWATCH_SIDE,) * 2, colour) for colour in ("#000", "#f00", "#0f0", "#00f")]
    processed = processor(swatches, return_tensors="pt")["pixel_values"].to(placed.device, placed.dtype)
    height, width = processed.shape[2:]
    black, *primaries = processed[:, :, height // 2, width // 2, None, None]
    size = None if height == _SWATCH_SIDE else (height, width)
    mode = "bilinear" if getattr(processor, "resample", None) == Image.Resampling.BILINEAR else "bicubic"
    placed.announce(resizing_note(size))

    def normalising(images: Any) -> Any:
        channels = resized_whole(images, size, mode).expand(-1, 3, -1, -1).split(1, dim=1)
        shifts = (channel * (primary - black) for channel, primary in zip(channels, primaries, strict=True))
        return network(pixel_values=sum(shifts, black))

    return replace(placed.model(normalising), class_names=network.config.id2label)


def detector(source: Any, name: str, placement: Placement, restoring: ExitStack) -> Model:
    network, processor = _load(source, name, "a detector", "ObjectDetection")

    def boxes(outputs: Any, sizes: list[tuple[int, ...]]) -> Any:
        return processor.post_process_object_detection(outputs, threshold=0, target_sizes=sizes)

    return _processed(place(network, name, placement, restoring), network, processor, boxes)


def segmenter(source: Any, name: str, placement: Placement, restoring: ExitStack) -> Model:
    network, processor = _load(source, name, "a segmenter", "SemanticSegmentation", "UniversalSegmentation")

    def masks(outputs: Any, sizes: list[tuple[int, ...]]) -> Any:
        return torch.stack(processor.post_process_semantic_segmentation(outputs, target_sizes=sizes))

    if getattr(processor, "do_center_crop", False):  # the mask covers the whole image
        processor.do_center_crop, processor.size = False, processor.crop_size
    model = _processed(place(network, name, placement, restoring), network, processor, masks)
    return replace(model, first_label=int(bool(getattr(processor, "do_reduce_labels", False))))


def _processed(placed: Placed, network: Any, processor: Any, finish: Callable[[Any, Any], Any]) -> Model:
    def run(batch: Batch) -> Any:
        images = [Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3))) for image in batch]
        inputs = processor(images=images, return_tensors="pt").to(device=placed.device, dtype=placed.dtype)
        with torch.no_grad():
            with placed.computing():
                outputs = network(**inputs)
            for key, value in list(outputs.items()):  # half precision is too coarse for positions in pixels
                if torch.is_tensor(value) and value.is_floating_point():
                    outputs[key] = value.float()
            return finish(outputs, [batch.shape[1:3]] * len(batch))

    placed.announce()
    return Model(placed.name, placed.weights, run, class_names=network.config.id2label)


def _load(source: Any, name: str, kind: str, *heads: str) -> tuple[Any, Any]:
    """The network and its processor. `source` is an id, a folder, or a network that was loaded from one."""
    address = source if isinstance(source, str) else source.name_or_path
    address, _, revision = (address, "", "") if Path(address).exists() else address.partition("@")
    options = {"revision": revision or "main", "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(address, **options)
        loaders = [getattr(transformers, f"AutoModelFor{head}") for head in heads]
        loader = next((each for each in loaders if type(config) in each._model_mapping), None)
        if loader is None:
            raise UsageError(f"This dataset needs {kind}, and {name} is a {config.model_type} model.")
        processor = transformers.AutoImageProcessor.from_pretrained(address, **options)
        if not isinstance(source, str):
            return source, processor
        network, loading = loader.from_pretrained(address, dtype=torch.float32, output_loading_info=True, **options)
    except UsageError:
        raise
    except Exception as error:
        raise BuildCError(f"transformers cannot load {name}: {one_line(error)}") from error
    if missing := sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise UsageError(f"{name} was not trained as {kind}: it has no weights for {some_of(missing, 3)}.")
    return network, processor
