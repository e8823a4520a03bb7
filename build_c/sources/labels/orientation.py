"""Whether boxes or masks were drawn on an image as it is stored, or as its EXIF turns it."""

from collections.abc import Sequence

from build_c.errors import UsageError, some_of, unknown_name
from build_c.sources.containers.locations import Annotated
from build_c.sources.formats.images import Header
from build_c.sources.listing import SourceRequest

_ANSWERS = {"apply": True, "ignore": False}


def exif_answer(request: SourceRequest) -> bool | None:
    """Whether to turn images, if the user has said."""
    given = request.reading.get("exif")
    if given is not None and given.lower() not in _ANSWERS:
        raise unknown_name("--exif", given, _ANSWERS)
    return None if given is None else _ANSWERS[given.lower()]


def refuse_undecided(images: Sequence[tuple[Annotated, Header | None]], what: str) -> None:
    names = [
        image.describe()
        for image, header in images
        if image.turn is None and header and header.fits_either_way(image.size)
    ]
    if names:
        raise UsageError(
            f"EXIF mirrors or turns {len(names):,} image(s) that fit their {what} either way: {some_of(names)}. "
            f"Pass --exif apply if the {what} were drawn on the images as a viewer shows them, or --exif ignore "
            "if on the stored pixels."
        )
