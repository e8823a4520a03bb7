"""transformers' classifiers, zero-shot classifiers, detectors and segmenters, each with its own image processor."""

import hashlib
import string
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import normalize

from build_c.checkpoint import Checkpoints
from build_c.console import progress_bar
from build_c.errors import UsageError, some_of
from build_c.evaluation.models.model import Images, Model, ModelSpec, ZeroShotModel, report_errors, unwrap
from build_c.evaluation.models.torch_models import FloatInputModel, Normalisation, TorchModel, no_gradients

_TEST_IMAGE_SIDE = 301  # no processor resizes to this
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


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
        # Black, white and red show all that a processor does to values, such as an offset or BGR.
        colours = [Image.new("RGB", (_TEST_IMAGE_SIDE,) * 2, colour) for colour in ("black", "white", "red")]
        processed = processor(colours, return_tensors="pt")["pixel_values"].double()
        height, width = processed.shape[2:]
        black, white, red = processed[:, :, height // 2, width // 2]
        self._is_bgr = bool((red - black).argmax() == 2)
        std = 1 / (white - black)
        size = None if height == _TEST_IMAGE_SIDE else (height, width)
        interpolation = "bilinear" if getattr(processor, "resample", None) == Image.Resampling.BILINEAR else "bicubic"
        super().__init__(spec, module, Normalisation((-black * std).tolist(), std.tolist()), size, interpolation)

    def normalise(self, floats: Any) -> Any:
        floats = floats.expand(-1, 3, -1, -1)
        return super().normalise(floats.flip(1) if self._is_bgr else floats)


class ImageClassifier(_ClassifierBase):
    """A classifier with a fixed set of classes."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, "ImageClassification")
        self.class_names = unwrap(self.module).config.id2label

    def call_module(self, inputs: Any) -> Any:
        return self.module(pixel_values=inputs)


class ClipClassifier(_ClassifierBase, ZeroShotModel):
    """CLIP or SigLIP. A class's score is the cosine between the image's embedding and its prompts' mean embedding."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, "ZeroShotImageClassification")
        self._tokenizer = _from_pretrained(transformers.AutoTokenizer.from_pretrained, spec)
        self._class_embeddings = torch.empty(0)
        self._cache = Checkpoints(pooch.os_cache("build-c") / "text-embeddings" / self.fingerprint[:32])

    def set_prompts(self, prompts: list[list[str]]) -> None:
        embeddings = []
        with (
            no_gradients(),
            report_errors(f"{self.name} failed on its prompts"),
            progress_bar("Embedding and caching the prompts", sum(map(len, prompts)), " prompts", delay=2) as bar,
        ):
            for texts in prompts:
                embeddings.append(self._embed_class(texts))
                bar.update(len(texts))
            self._class_embeddings = normalize(torch.tensor(np.stack(embeddings), device=self.device))

    def call_module(self, inputs: Any) -> Any:
        module = unwrap(self.module)
        features = module.get_image_features(pixel_values=inputs)
        with torch.autocast(self.device.type, enabled=False):  # the classes' cosines differ in the third digit
            return _unit_vectors(features) @ self._class_embeddings.T * module.logit_scale.float().exp()

    def resize(self, floats: Any, size: tuple[int, ...]) -> Any:
        """Resize as the processor does: the width, then the height, rounding each time. The gradient skips rounding."""
        for next_size in ((floats.shape[2], size[1]), size):
            floats = super().resize(floats, next_size)
            floats = floats + ((floats * 255).round() / 255 - floats).detach()
        return floats

    def _embed_class(self, texts: list[str]) -> NDArray[np.float32]:
        """Return the mean embedding of a class's prompts. It is cached by the weights and the tokens."""
        module, padding = unwrap(self.module), "longest"
        if module.config.model_type == "siglip":  # trained on lower case without punctuation; it reads the last token
            texts, padding = [text.lower().translate(_NO_PUNCTUATION) for text in texts], "max_length"
        length = module.config.text_config.max_position_embeddings
        texts = [" ".join(text.split()) for text in texts]
        tokens = self._tokenizer(texts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        name = hashlib.sha256(str(tokens["input_ids"].tolist()).encode()).hexdigest()[:32]
        content = self._cache.load(name)
        if content is None:
            embeddings = _unit_vectors(module.get_text_features(**tokens.to(self.device)))
            content = embeddings.mean(dim=0).cpu().numpy().tobytes()
            with suppress(OSError):  # the home folder may be read-only
                self._cache.save(name, content)
        return np.frombuffer(content, np.float32)


class _ProcessorModel(TorchModel):
    """A model whose image processor handles both its input and its output."""

    def __init__(self, spec: ModelSpec, *heads: str) -> None:
        spec.refuse_options("normalize", "input_size", reason="gets its input from its own image processor")
        module, self._processor = _load_module_and_processor(spec, *heads)
        super().__init__(spec, module)
        self.metadata |= {"normalize": "processor", "input_size": "processor"}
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
