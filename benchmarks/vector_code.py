"""Compiles every kernel afresh and counts the vector instructions in its machine code (x86-64 or AArch64)."""

import os
import re
import sys
import tempfile

from measuring import print_table

VECTOR = re.compile(r"%[yz]mm\d|\bv\d+\.(?:4s|16b|8h|2d)")


def main() -> None:
    from numba.extending import is_jitted

    from build_c.builders.execution import self_check
    from build_c.recipes.catalogue import RECIPES
    from build_c.variants import Variant

    self_check.common_answers()
    for recipe in RECIPES:
        variants = [
            Variant(name, level)
            for name, entry in recipe.by_name.items()
            if entry.portable
            for level in entry.severities
        ]
        self_check.kernel_answers(recipe, variants)
    rows = []
    for module in [module for name, module in sys.modules.items() if name.startswith("build_c.")]:
        for name, kernel in vars(module).items():
            if is_jitted(kernel) and kernel.__module__ == module.__name__ and kernel.stats.cache_path:
                lines = "\n".join(kernel.inspect_asm().values()).splitlines()
                rows.append([f"{module.__name__}.{name}", sum(bool(VECTOR.search(line)) for line in lines)])
    print_table(["kernel", "vector instructions"], sorted(rows, key=lambda row: row[1]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # cached code cannot be inspected
        main()
