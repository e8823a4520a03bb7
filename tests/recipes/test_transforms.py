import inspect
import multiprocessing
import pickle
import sys

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.imagecorruptions import corrupt, get_corruption_names
from tests.support import photo

IMAGE = photo(32, 40)


def results(transform, count=4):
    return [transform(IMAGE).tobytes() for _ in range(count)]


def test_the_same_kind_comes_out():
    transform = build_c.Corrupt("contrast", 3)
    assert np.array_equal(transform(IMAGE), build_c.corrupt(IMAGE, "contrast", 3))
    assert transform(Image.fromarray(IMAGE[..., 0])).mode == "L"


def test_a_name_is_drawn_and_then_a_severity():
    drawn = results(build_c.Corrupt(["contrast", "greyscale", "clean"], [1, 5], seed=0), 600)
    shares = {("contrast", 1): 100, ("contrast", 5): 100, ("greyscale", 1): 200, ("clean", 0): 200}
    counts = {variant: drawn.count(build_c.corrupt(IMAGE, *variant).tobytes()) for variant in shares}
    assert sum(counts.values()) == 600
    assert counts == pytest.approx(shares, abs=35)


def test_calls_differ_and_follow_the_seed_and_a_pickle_goes_on():
    transform = build_c.Corrupt("noise", "1-5", seed=0)
    first = results(transform)
    assert first == results(build_c.Corrupt("noise", "1-5", seed=0))
    assert len({*first, *results(build_c.Corrupt("noise", "1-5", seed=1))}) == 8
    assert results(pickle.loads(pickle.dumps(transform))) == results(transform) != first


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.torch)])
def test_without_a_seed_transforms_are_independent_and_follow_the_global_seed(library, monkeypatch):
    if library == "numpy":
        monkeypatch.delitem(sys.modules, "torch", raising=False)
    set_seed = np.random.seed if library == "numpy" else pytest.importorskip("torch").manual_seed
    transforms = [build_c.Corrupt("gaussian_noise", 1) for _ in range(2)]

    def drawn(seed):
        set_seed(seed)
        return [image.tobytes() for transform in transforms for image in transform(np.stack([IMAGE] * 2))]

    assert drawn(0) == drawn(0)
    assert len({*drawn(0), *drawn(1)}) == 8


@pytest.mark.torch
@pytest.mark.parametrize("dtype", ["uint8", "float32", "bfloat16"])
def test_a_tensor_comes_back_as_it_came(dtype):
    torch = pytest.importorskip("torch")

    def tensor(image):
        batch = torch.from_numpy(np.stack([image] * 2)).permute(0, 3, 1, 2)
        return batch if dtype == "uint8" else (batch / 255).to(getattr(torch, dtype))

    given, expected = tensor(IMAGE), tensor(build_c.corrupt(IMAGE, "contrast", 3))
    for out in (build_c.corrupt(given, "contrast", 3), build_c.Corrupt("contrast", 3)(given)):
        torch.testing.assert_close(out, expected, rtol=0, atol=0)
    assert torch.equal(build_c.corrupt(given[0], "snow", 3), tensor(build_c.corrupt(IMAGE, "snow", 3))[0])


def test_the_workers_of_a_pool_do_not_repeat_each_other():
    transform, drawn = build_c.Corrupt("gaussian_noise", 1), set()
    for _ in range(2):
        with multiprocessing.Pool(1) as pool:
            drawn.update(pool.apply(results, [transform]))
    assert len(drawn) == 8


@pytest.mark.parametrize(("names", "severities"), [("fogg", 1), ("fog", 11), ([], 1), ("fog", []), ("stylize", 1)])
def test_a_wrong_transform_is_refused_when_it_is_made(names, severities):
    with pytest.raises(ValueError, match=r"fogg|0 to 10|Severities|No corruption|styles"):
        build_c.Corrupt(names, severities)


@pytest.mark.torch
def test_in_torchvisions_second_compose_only_the_image_changes():
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    transform, expected = build_c.Corrupt("contrast", 3), build_c.corrupt(IMAGE, "contrast", 3)
    for steps in ([transform, v2.ToImage()], [v2.ToImage(), transform]):
        compose, picture = v2.Compose(steps), Image.fromarray(IMAGE)
        for image, label in (compose(picture, 7), compose((picture, 7)), compose({"x": picture, "y": 7}).values()):
            assert (type(image).__name__, label) == ("Image", 7)
            assert np.array_equal(image.permute(1, 2, 0), expected)
    with pytest.raises(ValueError, match="before you normalise"):
        transform(torch.full((3, 8, 8), -2.0), 7)


@pytest.mark.torch
def test_beside_a_mask_nothing_moves_the_objects_unless_it_is_named():
    mask = pytest.importorskip("torchvision.tv_tensors").Mask(np.zeros((1, 32, 40), np.uint8))
    in_place = {build_c.corrupt(IMAGE, name, 3).tobytes() for name in ("contrast", "pixelate", "jpeg_compression")}
    for names, moves in ("digital", False), ("digital,elastic_transform", True):
        transform = build_c.Corrupt(names, 3, seed=0)
        drawn = {transform({"mask": mask, "image": IMAGE})["image"].tobytes() for _ in range(20)}
        assert bool(drawn - in_place) == moves


def test_plain_masks_and_boxes_stay_true_too():
    transform, mask = build_c.Corrupt("digital", 3, seed=0), IMAGE[..., 0]
    in_place = {build_c.corrupt(IMAGE, name, 3).tobytes() for name in ("contrast", "pixelate", "jpeg_compression")}
    for target, moves in (mask, False), ({"boxes": [[1, 2, 3, 4]]}, False), (7, True):
        assert bool({transform(IMAGE, target)[0].tobytes() for _ in range(20)} - in_place) == moves
    assert transform({"mask": mask, "image": IMAGE})["mask"] is mask


@pytest.mark.torch
@pytest.mark.parametrize("persistent", [False, True])
def test_loader_workers_and_epochs_differ_and_follow_torchs_seed(persistent):
    torch = pytest.importorskip("torch")

    def two_epochs():
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(
            [IMAGE] * 4,
            batch_size=None,
            collate_fn=build_c.Corrupt("gaussian_noise", 1),
            num_workers=2,
            persistent_workers=persistent,
        )
        return [image.tobytes() for _ in range(2) for image in loader]

    drawn = two_epochs()
    assert len(set(drawn)) == 8
    assert two_epochs() == drawn


def test_the_librarys_signatures_and_names():
    def defaults(function):
        return [(name, each.default) for name, each in inspect.signature(function).parameters.items()]

    assert defaults(corrupt)[1:] == [("severity", 1), ("corruption_name", None), ("corruption_number", -1)]
    assert defaults(get_corruption_names) == [("subset", "common")]
    families = {
        "noise": ["gaussian_noise", "shot_noise", "impulse_noise"],
        "blur": ["defocus_blur", "glass_blur", "motion_blur", "zoom_blur"],
        "weather": ["snow", "frost", "fog", "brightness"],
        "digital": ["contrast", "elastic_transform", "pixelate", "jpeg_compression"],
        "validation": ["speckle_noise", "gaussian_blur", "spatter", "saturate"],
    }
    assert {subset: get_corruption_names(subset) for subset in families} == families
    numbered = [name for names in families.values() for name in names]
    assert (get_corruption_names("all"), get_corruption_names()) == (numbered, numbered[:15])
    with pytest.raises(ValueError, match="common"):
        get_corruption_names("extra")


def test_calls_are_random_and_repeat_under_numpys_seed():
    runs = []
    for how in {"corruption_name": "gaussian_noise", "corruption_number": 9}, {"corruption_number": 0}:
        np.random.seed(3)
        runs.append([corrupt(IMAGE, 2, **how).tobytes() for _ in range(2)])
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


@pytest.mark.parametrize("grey", [IMAGE[..., 0], IMAGE[..., :1]])
def test_grey_becomes_colour_under_the_librarys_recipe(grey):
    expected = build_c.corrupt(IMAGE[..., :1].repeat(3, axis=2), "zoom_blur", 4, recipe="imagecorruptions")
    assert np.array_equal(corrupt(grey, np.int64(4), "zoom_blur"), expected)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((Image.fromarray(IMAGE), 1, "fog"), AttributeError),
        ((IMAGE / 255, 1, "fog"), AttributeError),
        ((IMAGE[..., :2], 1, "fog"), AttributeError),
        ((IMAGE[None], 1, "fog"), AttributeError),
        ((IMAGE, 6, "fog"), AttributeError),
        ((IMAGE, "1", "fog"), AttributeError),
        ((IMAGE, 1), ValueError),
        ((IMAGE, 1, "greyscale"), KeyError),
        ((IMAGE, 1, None, 19), IndexError),
        ((IMAGE, 1, None, 1.0), TypeError),
    ],
)
def test_the_librarys_kinds_of_error(arguments, error):
    with pytest.raises(error):
        corrupt(*arguments)
