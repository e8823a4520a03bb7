"""timm's, transformers' and users' torch models, with random weights, so that nothing is downloaded."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from build_c import evaluate
from tests.evaluation.painted import paint
from tests.support import run

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.torch

IMAGE = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
MODULE = """\
import torch
class Nearest(torch.nn.Module):
    def forward(self, images):
        assert images.dtype == torch.float32 and images.shape[1:] == (3, 4, 4) and not self.training
        return -(images[:, 0, 0, 0, None] * 255 - torch.arange(10)).abs()
model = Nearest()
"""


def log_probabilities(model, **options):
    """Return what the model gives for IMAGE, from the stored NLL of that image under each label."""
    with TemporaryDirectory() as folder:
        dataset = paint(Path(folder, "ten"), list(range(10)), {"clean/0": [IMAGE] * 10}, shard_size=10)
        evaluate(model, dataset, out=Path(folder, "results.csv"), **options)
        return -pq.read_table(Path(folder, "results.predictions"))["nll"].to_numpy()


def lower_logits(head):
    """Untrained logits look like cosines, which have no NLL. A constant changes no probability."""
    torch.nn.init.constant_(head.bias, -5)


def save_timm(architecture, **config):
    from safetensors.torch import save_file

    network = timm.create_model(architecture, num_classes=10).eval()
    lower_logits(network.get_classifier())
    Path("net").mkdir(exist_ok=True)
    save_file(network.state_dict(), "net/model.safetensors")
    config = network.default_cfg | {"num_classes": 10, **config}
    saved = {"architecture": architecture, "num_classes": 10, "pretrained_cfg": config}
    Path("net/config.json").write_text(json.dumps(saved))
    return network


def save_resnet(processor, head="ResNetForImageClassification"):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], num_labels=10)
    network = getattr(transformers, head)(config).eval()
    if hasattr(network, "classifier"):
        lower_logits(network.classifier[-1])
    network.save_pretrained("net")
    processor.save_pretrained("net")
    return network


def expected_from(network, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), size=32):
    from torchvision.transforms import InterpolationMode, functional

    floats = functional.resize(functional.to_tensor(IMAGE), size, InterpolationMode.BICUBIC).clamp(0, 1)
    return pytest.approx(network(functional.normalize(floats, mean, std)[None]).log_softmax(1)[0].tolist(), abs=1e-5)


def test_a_timm_model_gets_its_normalisation_and_size_by_name_or_loaded():
    mean, std = (0.1, 0.5, 0.9), (0.2, 0.3, 0.4)
    network = save_timm("test_resnet", mean=mean, std=std, input_size=(3, 48, 48), interpolation="bicubic")
    by_name = log_probabilities("net")
    assert by_name == expected_from(network, mean, std, 48)
    assert log_probabilities("net", normalize="imagenet", input_size=32) == expected_from(network)
    loaded = timm.create_model("local-dir:net", checkpoint_path="net/model.safetensors")
    for model in (loaded, torch.nn.DataParallel(loaded)):
        assert np.array_equal(log_probabilities(model), by_name)

    options = {"dataset": paint("inc", [0], {"clean/0": [IMAGE]}), "out": "results.csv"}
    score = evaluate("net", **options)
    assert (score["normalize"], score["input_size"]) == ("mean 0.1 0.5 0.9 std 0.2 0.3 0.4", "48x48")
    with pytest.raises(ValueError, match=r"input_size.* 48x48"):
        evaluate("net", input_size=32, **options)


def test_a_timm_model_that_was_made_for_another_size_gets_that():
    network = timm.create_model("test_vit", num_classes=10, img_size=32)
    assert evaluate(network, paint("inc", [0], {"clean/0": [IMAGE]}))["input_size"] == "32x32"


def test_a_torchvision_network_stops_until_its_normalisation_is_known():
    from torchvision import models, transforms

    network = models.VisionTransformer(32, 16, 1, 1, 8, 8, num_classes=10).eval()
    torch.nn.init.normal_(network.heads.head.weight)
    lower_logits(network.heads.head)
    wrapped = torch.nn.Sequential(network, torch.nn.Identity())
    for model in (network, torch.nn.DataParallel(network), torch.compile(network, backend="eager"), wrapped):
        with pytest.raises(ValueError, match="normalize='imagenet'"):
            log_probabilities(model)
    assert log_probabilities(network, normalize="imagenet") == expected_from(network)
    assert log_probabilities(wrapped, normalize="none") == expected_from(network, 0, 1)
    normalising = torch.nn.Sequential(transforms.Normalize(0.5, 0.25), network)
    assert log_probabilities(normalising) == expected_from(network, 0.5, 0.25)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_network_stops_however_its_images_reach_it_unnormalised():
    from torchvision import models, transforms

    class Subclass(models.ResNet):
        def forward(self, images):
            return super().forward(images.contiguous(memory_format=torch.channels_last))

    network = models.SqueezeNet(num_classes=10)
    for model in (
        torch.nn.Sequential(transforms.Resize(48, transforms.InterpolationMode.BICUBIC), network),
        torch.nn.Sequential(*network.features, network.classifier),
        Subclass(models.resnet.BasicBlock, [1] * 4, 10),
        torch.jit.script(network),
    ):
        with pytest.raises(ValueError, match="normalize='imagenet'"):
            evaluate(model, paint("inc", [0], {"clean/0": [IMAGE]}))
    denoiser = torch.nn.Conv2d(3, 3, 1), torch.nn.Sigmoid()
    assert evaluate(torch.nn.Sequential(*denoiser, transforms.Normalize(2, 0.2), network), "inc")["samples"] == 1


def test_a_torchvision_detector_normalises_for_itself():
    from torchvision.models import detection

    backbone = torch.nn.Conv2d(3, 32, 8, 8)
    anchors = detection.anchor_utils.AnchorGenerator([(8,)], [(1.0,)])
    detector = detection.FCOS(backbone, 2, 32, 32, anchor_generator=anchors, score_thresh=1)
    extras = [{"image": {"id": 1}, "annotations": [{"category_id": 1, "bbox": [0, 0, 8, 8]}]}]
    settings = {"categories": {1: "cat"}, "suite": "coco", "recipe": "imagecorruptions"}
    assert evaluate(detector, paint("boxes", None, {"clean/0": [IMAGE]}, extras=extras, **settings))["p"] == 0


def test_a_model_of_fixed_size_runs_on_small_grey_images_and_new_weights_do_not_resume():
    save_timm("test_vit")
    paint("digits", [0, 1], {"clean/0": [IMAGE[..., 0], IMAGE[..., 1]]}, suite="mnist", recipe="mnist")
    assert evaluate("net", "digits", out="results.csv")["samples"] == 2
    save_timm("test_vit")
    assert "weights" in run("eval", "digits", "--model", "net", status=2).err


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ConvNext", {"size": {"shortest_edge": 32}, "image_mean": [0.1, 0.5, 0.9], "image_std": [0.2, 0.3, 0.4]}),
        ("MobileViT", {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}),  # BGR, in [0, 1]
    ],
)
def test_a_transformers_model_gets_its_normalisation_and_no_crop(kind, options):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**options)
    network = save_resnet(processor)
    expected = network(**processor(Image.fromarray(IMAGE), do_resize=False, do_center_crop=False, return_tensors="pt"))
    own = transformers.AutoModelForImageClassification.from_pretrained("net")
    for model in ("net", own, torch.nn.DataParallel(own)):
        np.testing.assert_allclose(log_probabilities(model), expected.logits.detach().log_softmax(1)[0], atol=1e-5)


def test_what_is_no_trained_classifier_is_a_wrong_call():
    save_resnet(transformers.ConvNextImageProcessor(), head="ResNetModel")
    Path("net.py").write_text(MODULE)
    dataset = paint("inc", [0], {"clean/0": [0]})
    for model, named in (("net", "classifier."), ("resnet51x", "'resnet51x'"), ("net.py:Nearest", "instance")):
        assert named in run("eval", dataset, "--model", model, status=2).err


def test_a_module_gets_floats_and_its_name_and_precision_are_recorded():
    Path("net.py").write_text(MODULE)
    command = ("eval", paint("inc", [0, 1, 2], {"clean/0": [0, 1, 7]}), "--model", "net.py:model", "--name", "Ours")
    assert "tpu7" in run(*command, "--device", "tpu7", status=2).err
    run(*command, "--device", "cpu", "--precision", "bfloat16")
    assert pq.read_table("results.predictions")["prediction"].to_pylist() == [0, 1, 7]
    assert run("score", "results.csv", "--json").json["model"] == "Ours"
    assert "--precision bfloat16" in run(*command, status=2).err


def test_a_network_in_training_is_evaluated_and_left_as_it_was():
    layers = torch.nn.BatchNorm2d(3), torch.nn.Flatten(), torch.nn.Dropout().eval(), torch.nn.Linear(48, 10)
    network, dataset, outputs = torch.nn.Sequential(*layers), paint("inc", [0, 1], {"clean/0": [0, 99]}), []
    network.register_forward_hook(lambda _, __, output: outputs.append(output.dtype))
    assert evaluate(network, dataset, precision=torch.bfloat16)["samples"] == 2
    assert (set(outputs), list(Path().iterdir())) == ({torch.bfloat16}, [dataset])
    assert [layer.training for layer in network] == [True, True, False, True]
    assert not layers[0].running_mean.any()
    assert evaluate(network, dataset, out="results.csv") == run("score", "results.csv", "--json").json
    torch.nn.init.normal_(layers[-1].bias)
    with pytest.raises(ValueError, match="weights"):
        evaluate(network, dataset, out="results.csv")


def test_half_precision_weights_are_recorded_and_not_attacked():
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 10)).bfloat16()
    dataset = paint("inc", [0], {"clean/0": [0]})
    with pytest.raises(ValueError, match="bfloat16"):
        evaluate(network, dataset, attacks="all")
    evaluate(network, dataset, out="results.csv")
    assert "bfloat16" in Path("results.csv").read_text()


class Learner(torch.nn.Module):
    """It predicts how often it has been called since its last reset, from a weight that each call raises by 1."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.optimizer = torch.optim.SGD([self.weight], lr=1)

    def forward(self, images):
        assert self.training
        assert not torch.is_grad_enabled()
        scores = torch.eye(10)[[int(self.weight)] * len(images)]
        with torch.enable_grad():
            (-self.weight * images.amax() / images.amax()).sum().backward()
        self.optimizer.step(), self.optimizer.zero_grad()
        return scores


class Resetting(Learner):
    resets = 0

    def reset(self):
        self.resets += 1
        self.weight.zero_()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_module_is_run():
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 10)).eval()
    dataset = paint("scripted", [0, 1], {"clean/0": [0, 200]})
    assert evaluate(torch.jit.script(network), dataset, name="m") == evaluate(network, dataset, name="m")


def test_a_module_that_learns_a_little_without_a_protocol_is_stopped():
    class Learning(torch.nn.Linear):
        def forward(self, images):
            self.bias += 1e-6
            return super().forward(images.flatten(1))

    with pytest.raises(ValueError, match="protocol"):
        evaluate(Learning(48, 10), paint("learnt", [0, 1], {"clean/0": [0, 200]}))


@pytest.mark.parametrize(("kind", "mode"), [(Learner, "train"), (Resetting, None)])
def test_a_module_that_adapts_keeps_its_mode_and_is_reset_or_copied(kind, mode):
    network, dataset = kind(), paint("inc", [0, 1], {name: [9, 9] for name in ("clean/0", "fog/5", "snow/5")})
    for _ in range(2):  # the rerun must find the same fingerprint
        with torch.inference_mode():
            score = evaluate(network, dataset, protocol="per-shift", mode=mode, batch_size=1, out="results.csv")
        assert score["mean_error"] == 0
    assert network.resets == 3 if kind is Resetting else network.weight == 0


def test_under_a_protocol_a_module_that_was_left_in_training_mode_needs_its_mode():
    head = torch.nn.Linear(48, 2)
    head.weight.data, head.bias.data = torch.tensor([[-1.0], [1.0]]).repeat(1, 48), torch.zeros(2)
    network = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Flatten(), head)
    dataset = paint("inc", [0, 1], {"clean/0": [0, 9], "fog/5": [100, 200]}, classes=("dark", "bright"))

    def error(model, **options):
        return evaluate(model, dataset, protocol="continual", **options)["mean_error"]

    for model in (network, torch.nn.Sequential(torch.nn.Dropout(), network[1:]), Learner()):
        with pytest.raises(ValueError, match="mode='eval'"):
            error(model)
    assert (error(network, mode="eval"), error(network, mode="train")) == (50, 0)
    assert network.training
    assert error(torch.nn.Sequential(torch.nn.Dropout(0.0), network[1:])) == error(network.eval()) == 50
    network[0].train()  # on purpose, since the rest is in evaluation mode
    assert error(network) == 0
