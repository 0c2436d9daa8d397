"""Reads an ONNX file that another program wrote into our graph.

Every module of this package may register converters. Shapes are worked out at load, as polynomials in the
free lengths, so nothing of the file's shape arithmetic is left to run.
"""
