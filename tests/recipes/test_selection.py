"""Reading `--corruptions` and `--severities`."""

import re

from hypothesis import given
from hypothesis import strategies as st

from build_c.errors import UsageError
from build_c.recipes.registry import get_recipe
from build_c.recipes.selection import filter_variants, select_variants, steps_of
from build_c.variants import CLEAN, parse_severities
from tests.catalogue import entries

NAMES = st.sampled_from([name for name in entries("imagenet") if name != "greyscale"])


def chosen(recipe, corruptions=None, severities=None):
    return [str(variant) for variant in select_variants(get_recipe(recipe), corruptions, severities)[1:]]


def test_defaults_and_groups():
    counts = {word: len(chosen("imagenet", word)) for word in (None, "all", "benchmark", "extra", "noise", "clean")}
    assert counts == {None: 95, "all": 95, "benchmark": 75, "extra": 20, "noise": 15, "clean": 0}
    assert chosen("imagenet", "greyscale", "1-5") == ["greyscale/1"]
    assert chosen("mnist")[:5] == ["shot_noise/5", "impulse_noise/4", "glass_blur/1", "motion_blur/1", "shear/2"]
    assert (len(chosen("mnist")), len(chosen("mnist", "all"))) == (15, 31)
    assert chosen("mnist", "fog,stripe,identity", "2") == ["stripe/1", "fog/2"]
    assert chosen("imagenet-p", "shot_noise,tilt") == ["shot_noise/1", "shot_noise/2", "shot_noise/3", "tilt/1"]


@given(st.sets(st.integers(1, 5), min_size=1), st.sampled_from([",", ", ", ";", " "]), st.randoms())
def test_severities_in_any_order_and_spacing(levels, separator, random):
    typed = random.sample(sorted(levels), len(levels))
    assert parse_severities(separator.join(map(str, typed))) == parse_severities(typed) == tuple(sorted(levels))


@given(st.lists(NAMES, min_size=1), st.sampled_from([",", " , ", ";"]))
def test_names_in_any_order_and_case(names, separator):
    typed = separator.join(reversed(names)).upper().replace("_", "-")
    assert select_variants(get_recipe("imagenet"), typed, "2 - 3") == select_variants(
        get_recipe("imagenet"), names, [2, 3]
    )


@given(st.lists(st.tuples(NAMES, st.none() | st.integers(1, 5)), min_size=2, max_size=8))
def test_a_composite_has_a_portable_name_that_leads_back_to_its_parts(parts):
    typed = "+".join(f"{name}:{level}" if level else name for name, level in parts)
    _, variant = held = select_variants(get_recipe("imagenet"), typed, 4)
    assert re.fullmatch(r"[a-z0-9_+-]{1,200}", variant.corruption)
    assert list(steps_of(get_recipe("imagenet"), variant)) == [(name, level or 4) for name, level in parts]
    assert filter_variants(get_recipe("imagenet"), held, typed, None) == held


@given(st.text() | st.text("fog+:-,12 "), st.text() | st.text("0123456-, "))
def test_any_text_is_understood_or_refused(corruptions, severities):
    for options in ((corruptions, None), (None, severities)):
        try:
            variants = select_variants(get_recipe("imagenet"), *options)
        except UsageError:
            continue
        assert variants[0] == CLEAN
        assert all(steps_of(get_recipe("imagenet"), variant) for variant in variants[1:])
