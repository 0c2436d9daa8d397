"""The float32 kernels, compiled once as an interpreter for every model.

Kernels check nothing and allocate nothing. Each fixes its order of summation, so that an object's score does
not depend on its neighbours, on the thread or on the CPU.
"""
