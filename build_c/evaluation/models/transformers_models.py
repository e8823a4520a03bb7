"""transformers' classifiers, zero-shot classifiers, detectors and segmenters, each with its own image processor."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch.nn.functional import normalize

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.evaluation.models.model import Images, Model, ModelSpec, ZeroShotModel, report_errors, unwrap
from build_c.evaluation.models.torch_models import FloatInputModel, TorchModel, no_gradients, resize

_TEST_IMAGE_SIDE = 301  # no processor resizes to this
_TEXT_BATCH_SIZE = 256


def load_transformers_model(spec: ModelSpec) -> Model:
    """Load a model from a Hub id or a folder, or wrap one that is already loaded from there."""
    config = spec.config or {}
    has_classifier_head = "ForImageClassification" in str(config.get("architectures"))
    if config.get("model_type") in ("clip", "siglip") and not has_classifier_head:
        if spec.task != "classification":
            raise UsageError(f"This dataset needs a model for {spec.task}, and {spec.name} is a zero-shot classifier.")
        return ClipClassifier(spec)
    loaders: dict[str, Callable[[ModelSpec], Model]] = {
        "classification": ImageClassifier,
        "detection": ObjectDetector,
        "segmentation": SemanticSegmenter,
    }
    if spec.task not in loaders:
        raise UsageError(f"build-c loads no transformers model for {spec.task}; give a file.py:name.")
    return loaders[spec.task](spec)


class _ClassifierBase(FloatInputModel):
    """Does what the image processor does, except for its crop, as a differentiable function on the device."""

    def __init__(self, spec: ModelSpec, head: str) -> None:
        module, processor = _load_module_and_processor(spec, head)
        super().__init__(spec, module)
        # Black and the three primary colours show all that a processor does to values, such as an offset or BGR.
        colours = [Image.new("RGB", (_TEST_IMAGE_SIDE,) * 2, colour) for colour in ("#000", "#f00", "#0f0", "#00f")]
        processed = processor(colours, return_tensors="pt")["pixel_values"].to(self.device, self.dtype)
        height, width = processed.shape[2:]
        self._black, *primaries = processed[:, :, height // 2, width // 2, None, None]
        self._channel_weights = [primary - self._black for primary in primaries]
        self._size = None if height == _TEST_IMAGE_SIDE else (height, width)
        self._mode = "bilinear" if getattr(processor, "resample", None) == Image.Resampling.BILINEAR else "bicubic"
        if self._size:
            log.info(f"Images that are not {height}×{width} are resized for {self.name}, with no crop.")

    def _normalise(self, floats: Any) -> Any:
        channels = floats.expand(-1, 3, -1, -1).split(1, dim=1)
        terms = (channel * weight for channel, weight in zip(channels, self._channel_weights, strict=True))
        return sum(terms, self._black)


class ImageClassifier(_ClassifierBase):
    """A classifier with a fixed set of classes."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, "ImageClassification")
        self.class_names = unwrap(self.module).config.id2label

    def call_module(self, floats: Any) -> Any:
        return self.module(pixel_values=self._normalise(resize(floats, self._size, self._mode)))


class ClipClassifier(_ClassifierBase, ZeroShotModel):
    """CLIP or SigLIP. A class's score is the cosine between the image's embedding and its prompts' mean embedding."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, "ZeroShotImageClassification")
        self._tokenizer = _from_pretrained(transformers.AutoTokenizer.from_pretrained, spec)
        self._class_embeddings = torch.empty(0)

    def set_prompts(self, prompts: list[list[str]]) -> None:
        texts = [text for class_prompts in prompts for text in class_prompts]
        with no_gradients(), report_errors(f"{self.name} failed on its prompts"):
            starts = range(0, len(texts), _TEXT_BATCH_SIZE)
            embeddings = torch.cat([self._embed_texts(texts[start : start + _TEXT_BATCH_SIZE]) for start in starts])
            by_class = embeddings.split(list(map(len, prompts)))
            self._class_embeddings = normalize(torch.stack([each.mean(dim=0) for each in by_class]))

    def call_module(self, floats: Any) -> Any:
        module = unwrap(self.module)
        features = module.get_image_features(pixel_values=self._normalise(self._resize_in_8_bits(floats)))
        with torch.autocast(self.device.type, enabled=False):  # the classes' cosines differ in the third digit
            return _unit_vectors(features) @ self._class_embeddings.T * module.logit_scale.float().exp()

    def _embed_texts(self, texts: list[str]) -> Any:
        module = unwrap(self.module)
        length = module.config.text_config.max_position_embeddings
        padding = "max_length" if module.config.model_type == "siglip" else "longest"  # SigLIP reads the last token
        tokens = self._tokenizer(texts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        return _unit_vectors(module.get_text_features(**tokens.to(self.device)))

    def _resize_in_8_bits(self, floats: Any) -> Any:
        """Resize as the processor does: the width, then the height, rounding each time. The gradient skips rounding."""
        if not self._size or floats.shape[2:] == self._size:
            return floats
        for size in ((floats.shape[2], self._size[1]), self._size):
            floats = resize(floats, size, self._mode)
            floats = floats + ((floats * 255).round() / 255 - floats).detach()
        return floats


class _ProcessorModel(TorchModel):
    """A model whose image processor handles both its input and its output."""

    def __init__(self, spec: ModelSpec, *heads: str) -> None:
        module, self._processor = _load_module_and_processor(spec, *heads)
        super().__init__(spec, module)
        self.class_names = unwrap(module).config.id2label

    def predict(self, images: Images) -> Any:
        pictures = [Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3))) for image in images]
        with no_gradients():
            inputs = self._processor(images=pictures, return_tensors="pt").to(device=self.device, dtype=self.dtype)
            with self.running():
                outputs = self.module(**inputs)
            for key, value in list(outputs.items()):  # half precision is too coarse for positions in pixels
                if torch.is_tensor(value) and value.is_floating_point():
                    outputs[key] = value.float()
            return self._postprocess(outputs, [images.shape[1:3]] * len(images))

    @abstractmethod
    def _postprocess(self, outputs: Any, sizes: list[tuple[int, ...]]) -> Any: ...


class ObjectDetector(_ProcessorModel):
    """A detector. It keeps all its boxes, because a threshold on their scores would lower AP."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, "ObjectDetection")

    def _postprocess(self, outputs: Any, sizes: list[tuple[int, ...]]) -> Any:
        return self._processor.post_process_object_detection(outputs, threshold=0, target_sizes=sizes)


class SemanticSegmenter(_ProcessorModel):
    """A segmenter. Its configuration says which mask values it was trained on."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, "SemanticSegmentation", "UniversalSegmentation")
        processor = self._processor
        if getattr(processor, "do_center_crop", False):  # the mask covers the whole image
            processor.do_center_crop, processor.size = False, processor.crop_size
        saved, _ = _from_pretrained(processor.get_image_processor_dict, spec)  # the processor drops `reduce_labels`
        ignored = getattr(unwrap(self.module).config, "semantic_loss_ignore_index", saved.get("ignore_index"))
        if getattr(processor, "do_reduce_labels", False) or saved.get("reduce_labels"):
            self.mask_values = "ade20k"
        elif ignored != 255:
            self.ignore_label = ignored

    def _postprocess(self, outputs: Any, sizes: list[tuple[int, ...]]) -> Any:
        if "logits" in outputs and outputs.logits.shape[1] == 1:  # the processor would take the argmax of one logit
            return torch.cat([torch.zeros_like(outputs.logits), outputs.logits], dim=1)
        return torch.stack(self._processor.post_process_semantic_segmentation(outputs, target_sizes=sizes))


def _load_module_and_processor(spec: ModelSpec, *heads: str) -> tuple[Any, Any]:
    """Load the module, which must have one of these heads, and its image processor."""
    config = _from_pretrained(transformers.AutoConfig.from_pretrained, spec)
    auto_classes = [getattr(transformers, f"AutoModelFor{head}") for head in heads]
    auto_class = next((each for each in auto_classes if type(config) in each._model_mapping), None)
    if auto_class is None:
        raise UsageError(f"This dataset needs a model for {spec.task}, and {spec.name} is a {config.model_type} model.")
    processor = _from_pretrained(transformers.AutoImageProcessor.from_pretrained, spec)
    if not spec.is_name:
        return spec.source, processor
    module, report = _from_pretrained(auto_class.from_pretrained, spec, dtype=torch.float32, output_loading_info=True)
    missing = sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked"))
    if missing:
        raise UsageError(f"{spec.name} was not trained for {spec.task}: it has no weights for {some_of(missing, 3)}.")
    return module, processor


def _from_pretrained(load: Callable[..., Any], spec: ModelSpec, **options: Any) -> Any:
    """Call one of transformers' loaders on the model's folder or `repository@revision`."""
    address, revision = spec.source if spec.is_name else unwrap(spec.source).name_or_path, ""
    if not Path(address).exists():
        address, _, revision = address.partition("@")
    with report_errors(f"transformers cannot load {spec.name}"):
        return load(address, revision=revision or "main", trust_remote_code=False, **options)


def _unit_vectors(features: Any) -> Any:
    return normalize(getattr(features, "pooler_output", features).float())  # before version 5 they are a bare tensor
