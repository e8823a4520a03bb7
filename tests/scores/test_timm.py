"""timm models, saved here with random weights so that nothing is downloaded."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from build_c.errors import UsageError
from build_c.scores.models import load_model
from tests.scores.painted import paint

timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")


def save(architecture, **config):
    from safetensors.torch import save_file

    network = timm.create_model(architecture, num_classes=10).eval()
    Path("net").mkdir(exist_ok=True)
    save_file(network.state_dict(), "net/model.safetensors")
    config = network.default_cfg | {"num_classes": 10, **config}
    saved = {"architecture": architecture, "num_classes": 10, "pretrained_cfg": config}
    Path("net/config.json").write_text(json.dumps(saved))
    return network


@pytest.mark.usefixtures("cli")
def test_images_are_normalised_as_the_model_expects_and_not_cropped():
    from torchvision.transforms import functional

    mean, std = (0.1, 0.5, 0.9), (0.2, 0.3, 0.4)
    network = save("test_resnet", mean=mean, std=std)
    image = np.random.default_rng(0).integers(0, 255, (224, 224, 3), np.uint8)
    expected = network(functional.normalize(functional.to_tensor(Image.fromarray(image)), mean, std)[None])
    np.testing.assert_allclose(load_model("net").scores(image[None]), expected.detach(), atol=1e-5)


def test_a_model_of_fixed_size_runs_on_small_grey_images_and_new_weights_do_not_resume(cli):
    save("test_vit")
    paint("digits", [0, 1], {"clean/0": [0, 200]}, suite="mnist", recipe="mnist")
    cli("eval", "digits", "--model", "net")
    assert cli.json("score", "results.csv")["samples"] == 2
    save("test_vit")
    with pytest.raises(UsageError, match="other weights of net"):
        cli("eval", "digits", "--model", "net")


def test_an_unknown_name_is_a_wrong_call():
    with pytest.raises(UsageError, match="timm has no model 'resnet51x'"):
        load_model("resnet51x")
