"""PGD, against the library that the testbed calls."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from build_c import evaluate
from build_c.scores.tasks import ATTACKS
from tests.evaluation.painted import paint

torch = pytest.importorskip("torch")
attacks = pytest.importorskip("build_c.evaluation.attacks")
pytestmark = pytest.mark.torch

HEIGHT = 56  # a quarter of the height for which the l2 radii are stated
TESTBED = {
    "pgd.l2.eps0.1": (0.1 / 4, 0.01, 2),
    "pgd.l2.eps0.5": (0.5 / 4, 0.05, 2),
    "pgd.linf.eps0.5": (0.5 / 255, 0.03 * 0.5 / 255, np.inf),
    "pgd.linf.eps2": (2 / 255, 0.03 * 2 / 255, np.inf),
}


class Threshold(torch.nn.Module):
    """Class 1 if an image is brighter than 100.25 levels, else class 0."""

    def __init__(self, before=lambda images: images):
        super().__init__()
        self.before = before

    def forward(self, images):
        above = self.before(images).mean(dim=(1, 2, 3))[:, None] * 255 - 100.25
        return torch.cat([-above, above, torch.full((len(images), 8), -99.0)], dim=1) / 10


@pytest.mark.parametrize("attack", ATTACKS, ids=str)
def test_an_attack_agrees_with_cleverhans(attack):
    from cleverhans.torch.attacks.projected_gradient_descent import projected_gradient_descent

    torch.manual_seed(0)
    layers = torch.nn.Flatten(), torch.nn.Linear(3 * HEIGHT * 2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 10)
    network, images = torch.nn.Sequential(*layers), torch.rand(3, 3, HEIGHT, 2).round()
    radius, step, norm = TESTBED[attack.corruption]
    expected = projected_gradient_descent(network, images, radius, step, 100, norm, rand_init=False).detach()
    network.zero_grad()
    attacked = attacks.pgd(network, images, attack, torch.zeros_like(images))
    np.testing.assert_allclose(attacked, expected, rtol=0, atol=radius / 1000)
    assert attacked.min() < 0
    assert layers[1].weight.grad is None


def test_the_random_start_follows_the_seed_and_the_key_and_not_the_batch():
    images = torch.zeros(2, 3, 32, 32)
    start = attacks.random_start(0, ATTACKS[0], ["a", "b"], images)
    assert torch.equal(start[1:], attacks.random_start(0, ATTACKS[0], ["b"], images[1:]))
    assert not torch.equal(start[0], start[1])
    assert not torch.equal(start, attacks.random_start(1, ATTACKS[0], ["a", "b"], images))
    np.testing.assert_allclose(np.quantile(start, [0, 0.25, 0.5, 0.75, 1]), [-1, -0.5, 0, 0.5, 1], atol=0.04)


def test_each_attack_is_a_row_and_a_later_run_adds_more():
    # On 4×4 images the l2 radii move the brightness by 0.07 and 0.33 levels. The last image is predicted wrongly,
    # and an attack on that prediction makes it right.
    dataset = paint("inc", [0, 1, 1, 1, 1], {"clean/0": [100, 101, 102, 103, 99]}, shard_size=5)
    evaluate(Threshold(), dataset, out="results.csv", attacks="pgd.linf.eps2")
    with torch.inference_mode():
        evaluate(Threshold(), dataset, out="results.csv", attacks="all")
    rows = [line.split(",")[:3] for line in Path("results.csv").read_text().splitlines()[1:]]
    assert [(name, float(accuracy)) for name, _, accuracy in rows] == list(
        zip(["clean", *TESTBED], [0.8, 0.8, 0.6, 0.6, 0.4], strict=True)
    )
    assert pq.read_table("results.predictions/pgd.linf.eps2.1.parquet")["prediction"].to_pylist() == [1, 0, 0, 1, 1]


@pytest.mark.parametrize("before", [torch.detach, lambda images: (images * 255).round() / 255])
def test_a_model_without_a_gradient_is_refused(before):
    with pytest.raises(ValueError, match="gradient"):
        evaluate(Threshold(before), paint("inc", [0], {"clean/0": [100]}), attacks="all")


def test_an_attack_runs_without_tf32_and_restores_the_callers_settings(request):
    def settings():
        return torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()

    def before(images):
        seen.append(settings())
        return images

    seen = []
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    evaluate(Threshold(before), paint("inc", [0], {"clean/0": [100]}), attacks="pgd.linf.eps2")
    assert seen.count((False, "highest")) > attacks.STEPS
    assert settings() == (True, "high")
