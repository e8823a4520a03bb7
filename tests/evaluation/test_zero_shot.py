"""CLIP and SigLIP with random weights, and their prompts."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from build_c import evaluate
from build_c.evaluation.tasks.prompts import class_prompts
from tests.evaluation.painted import paint
from tests.support import photo

CLASSES = ("n01440764", "sea_lion", "dog")
NAMES = ["tench", "sea lion", "dog"]
IMAGES = [photo(20, 20, seed) for seed in range(4)]


def prompts(text, classes=CLASSES):
    Path("prompts.txt").write_text(text)
    return class_prompts(classes, range(len(classes)), Path("prompts.txt"))


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")


def test_classes_get_their_english_names_and_no_two_the_same():
    assert class_prompts(CLASSES, [0, 1], None) == [["This is a photo of tench."], ["This is a photo of sea lion."]]
    with pytest.raises(ValueError, match="'sea_lion' and 'sea lion'"):
        class_prompts(["sea_lion", "sea lion"], range(2), None)


@pytest.mark.torch
def test_imagenets_classes_get_the_published_names_and_templates():
    pytest.importorskip("open_clip")
    classes = ["n13133613", "n03773504", "n04008634"]  # an ear of corn; and two that are both published as "missile"
    corn, missile, projectile = class_prompts(classes, range(3), None)
    assert (len(corn), corn[0], missile) == (80, "a bad photo of a corn cob.", projectile)
    assert prompts("art of {}", classes)[0] == ["art of corn cob"]


@pytest.mark.parametrize(
    "text",
    [
        "a {}, blurred\nart of a {}\nn01440764,a fish, the {}",
        'class,prompt\n"a {}, blurred",\n\nart of a {c},\nTench,"a fish, the tench"\n',
        "# mine\ntench\ta fish, the tench\n  a {}, blurred\nart of a {}",
    ],
)
def test_prompts_are_templates_or_a_classs_own(text):
    assert prompts(text) == [["a fish, the tench"], *([f"a {name}, blurred", f"art of a {name}"] for name in NAMES[1:])]


def test_classes_that_are_only_numbers_need_their_own_prompts():
    with pytest.raises(ValueError, match="prompts"):
        prompts("a {}\n0,a zero", ["0", "1"])
    assert prompts("0,a zero\n1,a one", ["0", "1"]) == [["a zero"], ["a one"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a {}\ndgo,a puppy", "'dgo,a puppy'"),
        ("a photo", "prompts.txt"),
        ("class,prompt,note\ndog,a pup,ok", "class,prompt,note"),
    ],
)
def test_a_line_that_is_no_prompt_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        prompts(text)


def save(family):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = ["<pad>", "<unk>", "a", "<end>", "This", "this", "is", "photo", "of", "art", "tench", "sea", "lion", "dog"]
    splitter = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    splitter.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 3)])
    names = ["input_ids"] if family == "Siglip" else ["input_ids", "attention_mask"]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="<pad>", model_input_names=names
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    text = {"vocab_size": len(words), "max_position_embeddings": 64, "bos_token_id": 1, "eos_token_id": 3}
    vision = {"image_size": 32, "patch_size": 16}
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(text_config=sizes | text, vision_config=sizes | vision)
    network, size = getattr(transformers, f"{family}Model")(config).eval(), {"height": 32, "width": 32}
    network.logit_scale.data.fill_(3)
    processor = getattr(transformers, f"{family}ImageProcessor")(size=size, do_center_crop=False)
    for part in (network, tokenizer, processor):
        part.save_pretrained("net")
    return network, tokenizer, processor


def stored(model, out, **options):
    evaluate(model, paint("inc", [0, 1, 2, 0], {"clean/0": IMAGES}, classes=CLASSES), out=f"{out}.csv", **options)
    return pq.read_table(f"{out}.predictions/clean.0.parquet").to_pydict()


@pytest.mark.torch
@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_zero_shot_model_ranks_as_transformers_own_pipeline(family):
    network, tokenizer, processor = save(family)
    from transformers import pipeline

    oracle = pipeline("zero-shot-image-classification", network, tokenizer=tokenizer, image_processor=processor)
    template = "this is a photo of {}" if family == "Siglip" else "This is a photo of {}."  # as each was trained
    expected = oracle(list(map(Image.fromarray, IMAGES)), candidate_labels=NAMES, hypothesis_template=template)
    found = stored("net", "results")
    assert found["top5"] == [[[NAMES.index(each["label"]) for each in ranking]] for ranking in expected]
    fractions = np.array([[each["score"] for each in ranking] for ranking in expected])
    fractions = fractions / (1 - fractions) if family == "Siglip" else fractions  # each is a sigmoid
    np.testing.assert_allclose(found["confidence"], fractions[:, 0] / fractions.sum(axis=1), atol=2e-3)


@pytest.mark.torch
def test_a_classs_prompts_are_averaged_and_other_prompts_do_not_resume():
    network, tokenizer, processor = save("CLIP")
    texts = tokenizer(
        [f"{lead} {name}" for name in NAMES for lead in ("a", "art of")], padding=True, return_tensors="pt"
    )
    outputs = network(**texts, **processor(IMAGES, return_tensors="pt"))
    means = outputs.text_embeds.view(3, 2, -1).mean(dim=1)
    logits = outputs.image_embeds @ (means / means.norm(dim=1, keepdim=True)).T * np.exp(3)
    Path("prompts.txt").write_text("a {}\nart of {}")
    found = stored(type(network).from_pretrained("net"), "results", prompts="prompts.txt")
    np.testing.assert_allclose(found["confidence"], logits.softmax(dim=1).amax(dim=1).detach(), atol=2e-3)
    with pytest.raises(ValueError, match="prompts"):
        stored("net", "results")


@pytest.mark.torch
def test_text_embeddings_are_cached_for_the_same_weights_and_prompts():
    save("CLIP")
    network, calls = pytest.importorskip("transformers").AutoModel.from_pretrained("net"), []
    network.text_model.register_forward_hook(lambda *_: calls.append(1))
    assert stored(network, "first") == stored(network, "second")
    assert len(calls) == 3
    Path("prompts.txt").write_text("dog,a dog")
    stored(network, "one new prompt", prompts="prompts.txt")
    network.text_projection.weight.data += 1
    stored(network, "new weights")
    assert len(calls) == 3 + 1 + 3


@pytest.mark.torch
def test_a_zero_shot_model_has_a_gradient_through_its_resizing():
    save("Siglip")
    clean = stored("net", "results", attacks="pgd.linf.eps2")
    attacked = pq.read_table("results.predictions/pgd.linf.eps2.1.parquet").to_pydict()
    is_right = np.equal(clean["prediction"], [0, 1, 2, 0])
    assert is_right.any()
    assert np.greater(attacked["nll"], clean["nll"])[is_right].all()
