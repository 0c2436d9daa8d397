"""A torch function with its inputs, and its export."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

FAMILIES = {}
LENGTH = 12  # Of the example that is traced, and so of a model whose length is fixed.


def normal(rng, shape):
    return rng.normal(size=shape).astype(np.float32)


def counts(rng, objects, length):
    return rng.integers(1, length + 1, objects)


def mask(rng, shape):
    """Ones for each object's first slots, along the last axis."""
    present = np.arange(shape[-1]) < counts(rng, shape[0], shape[-1])[:, None]
    return present.reshape(shape).astype(np.float32)


def four_vectors(rng, shape):
    momentum = normal(rng, (shape[0], 3, shape[2]))
    return np.concatenate([momentum, np.sqrt((momentum**2).sum(1, keepdims=True) + 0.5)], 1)


def integers(stop):
    return lambda rng, shape: rng.integers(0, stop, shape)


@dataclass(frozen=True)
class Argument:
    """An input. In its shape, "objects" and "length" stand for the axes that can be free."""

    shape: tuple
    draw: Callable = normal


class Wrapped(nn.Module):
    def __init__(self, function, layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs)


class Network:
    """A function of the arguments, which uses the layers. ``any_length``: it takes lengths but `LENGTH`."""

    def __init__(self, function, layers, any_length=True, **arguments):
        self.module, self.arguments, self.any_length = Wrapped(function, layers).eval(), arguments, any_length
        for layer in self.module.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.3)
                layer.running_var.uniform_(0.5, 2)
            if "Norm" in type(layer).__name__:
                for parameter in layer.parameters():
                    parameter.data += 0.2 * torch.randn_like(parameter)

    def feed(self, rng, objects=1, length=LENGTH):
        sizes = {"objects": objects, "length": length, "edges": 3 * length + 1}
        feed = {}
        for name, argument in self.arguments.items():
            shape = tuple(sizes.get(size, size) for size in argument.shape)
            draw = integers(length) if argument.draw == "places" else argument.draw
            feed[name] = counts(rng, objects, length) if draw == "counts" else draw(rng, shape)
        return feed

    def __call__(self, feed):
        with torch.no_grad():
            return {"y": self.module(*map(torch.from_numpy, feed.values())).numpy()}

    def exported(self, dynamo=False, free=("objects", "length"), path=None, **options):
        """The ONNX file. If the objects are not free there is one."""
        free = {*free, *["edges"] * ("length" in free)} - (set() if self.any_length else {"length"})
        feed = self.feed(np.random.default_rng(0), 3 if "objects" in free else 1)
        example = tuple(map(torch.from_numpy, feed.values()))
        axes = {
            name: {axis: size for axis, size in enumerate(argument.shape) if size in free}
            for name, argument in self.arguments.items()
        }
        options |= {"input_names": list(feed), "output_names": ["y"], "dynamo": dynamo}
        if dynamo:
            options |= {"dynamic_shapes": (tuple(axes.values()),), "verbose": False}
        else:
            options = {"dynamic_axes": axes, "opset_version": 17} | options
        file = path or (None if dynamo else io.BytesIO())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The exporters warn of their own workings.
            program = torch.onnx.export(self.module, example, file, **options)
        if path:
            return path.read_bytes()
        return program.model_proto.SerializeToString() if dynamo else file.getvalue()


def family(build):
    def seeded(rng):
        torch.manual_seed(int(rng.integers(2**31)))
        return build(rng)

    FAMILIES[build.__name__] = seeded
    return seeded
