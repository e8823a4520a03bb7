# ruff: noqa
# fmt: off
from build_c.sources.labels.standard_classes import class_names as class_names, class_numbers as class_numbers  # SHIM
from build_c.sources.labels.english_names import english_name as english_name, synonyms as synonyms  # SHIM
