"""Telling LLVM to leave the kernels' loops as they are written. You do not need this file to write a kernel.

LLVM unrolls a loop whose length it does not know. Our loops already work on several vectors at once, so the copies only
crowd the addresses out of the registers. They also take long to compile.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir


def keep_rolled(module: Any) -> Any:
    """Mark every loop of an LLVM module. One with a short, constant length is still unrolled."""
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    for function in module.functions:
        for branch in _backward_branches(function.blocks[0], {}) if function.blocks else ():
            loop = ir.MDValue(module, [], str(len(module.metadata)))
            loop.operands = loop, hint  # a loop's description starts with itself
            branch.set_metadata("llvm.loop", loop)
    return module


def _backward_branches(block: Any, is_on_path: dict[Any, bool]) -> Iterator[Any]:
    """Search depth first for the branches that lead back to a block on the way to them."""
    is_on_path[block] = True
    for target in (each for each in block.terminator.operands if isinstance(each, ir.Block)):
        if target not in is_on_path:
            yield from _backward_branches(target, is_on_path)
        elif is_on_path[target]:
            yield block.terminator
    is_on_path[block] = False
