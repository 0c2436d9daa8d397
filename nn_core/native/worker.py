"""The process that compiles kernels. Some take their shape from the CPU as they are imported.

It reads three pickles: the order, the modules that define the model's operations, and the model.
"""

import pickle
import sys
from importlib import import_module

from numba import int64

from nn_core.native.codegen import object_file, translate_only, translated


def main() -> None:
    translate_only()
    from nn_core.kernels.instructions import SIGNATURE
    from nn_core.runtime.plan import Plan

    target, folder, wanted = pickle.load(sys.stdin.buffer)
    for module in pickle.load(sys.stdin.buffer):
        import_module(module)
    instructions = {each.name: each for each in Plan(pickle.load(sys.stdin.buffer)).instructions}
    for kernel, levels in wanted.items():
        if kernel.integers:
            function = getattr(import_module(kernel.module), kernel.name)
            signature = (int64,) * kernel.integers
        else:
            function, signature = instructions[kernel.name].dispatcher, SIGNATURE
        text, name = translated(function, signature)
        for level in levels:
            symbol = kernel.symbol(level)
            (folder / f"{symbol}.o").write_bytes(object_file(text, name, symbol, target, level))


if __name__ == "__main__":
    main()
