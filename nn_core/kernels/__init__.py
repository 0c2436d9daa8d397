"""The float32 kernels, each compiled once for every model, and the interpreter that calls them.

Kernels allocate nothing, and check nothing but indices that come from the data. Each fixes its order of
summation, so that an object's score does not depend on its neighbours, on the thread or on the CPU.
"""
