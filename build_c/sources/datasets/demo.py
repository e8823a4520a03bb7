"""Public-domain photographs in scikit-image's wheel, each under the nearest ImageNet class."""

from importlib.metadata import distribution

from build_c.sources.containers.locations import File, Found

_PHOTOGRAPHS = {
    "chelsea.png": "n02123045",  # tabby cat
    "coffee.png": "n07920052",  # espresso
    "rocket.jpg": "n03773504",  # missile
    "astronaut.png": "n04266014",  # space shuttle, of which a model stands behind her
}


def demo_images() -> list[Found]:
    wheel = distribution("scikit-image")
    return [
        Found(name, File(str(wheel.locate_file(f"skimage/data/{name}"))), wordnet_id)
        for name, wordnet_id in _PHOTOGRAPHS.items()
    ]
