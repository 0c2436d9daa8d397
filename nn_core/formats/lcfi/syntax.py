"""The two ways of writing a net down."""

import io
from collections.abc import Callable, Iterator
from typing import TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from nn_core.errors import LoadError, naming_model, within
from nn_core.formats.lcfi.net import NEURONS, Net, Neuron, Normaliser, Target
from nn_core.formats.source import MAX_ELEMENTS, MAX_LAYERS, MAX_WIDTH, integer, number

T = TypeVar("T")

_SECTIONS = ("InputNormalisationData", "TargetNormalisationData", "NeuronLayer")


def from_xml(root: Element) -> Net:
    if root.tag != "NeuralNet":
        raise LoadError(f"its root is <{root.tag[:40]}>; an LCFIVertex net has <NeuralNet>")
    _only(root, *_SECTIONS)
    inputs, targets, layers = map(root.findall, _SECTIONS)
    _counted(root, "NumberOfInputs", inputs, MAX_WIDTH)
    _counted(root, "NumberOfLayers", layers, MAX_LAYERS)
    return Net(
        _each("input", inputs, _normaliser), _each("layer", layers, _layer), _each("output", targets, _target)
    )


def _each(what: str, elements: list[Element], read: Callable[[Element], T]) -> tuple[T, ...]:
    results = []
    for place, element in enumerate(elements, 1):
        with naming_model(f"{what} {place}"):
            results.append(read(element))
    return tuple(results)


def _only(parent: Element, *tags: str) -> list[Element]:
    for child in parent:
        if child.tag not in tags:
            raise LoadError(f"<{child.tag[:40]}> is not supported inside <{parent.tag}>")
    return list(parent)


def _counted(parent: Element, attribute: str, found: list[Element], limit: int) -> None:
    within(len(found), limit, attribute.removeprefix("NumberOf").lower())
    if (stated := integer(parent.get(attribute), attribute)) != len(found):
        raise LoadError(f"{attribute} is {stated}, but it holds {len(found)}")


def _normaliser(data: Element) -> Normaliser:
    if len(_only(data, "InputNormaliser")) != 1:
        raise LoadError(f"it has {len(data)} normalisers; expected one")
    values = (number(child.get("Value"), "a parameter") for child in _only(data[0], "parameter"))
    return Normaliser(data[0].get("Type", ""), tuple(values))


def _target(data: Element) -> Target:
    return Target(number(data.get("Offset"), "Offset"), number(data.get("Range"), "Range"))


def _layer(layer: Element) -> tuple[Neuron, ...]:
    neurons = _only(layer, "Neuron")
    _counted(layer, "NumberOfNeurons", neurons, MAX_WIDTH)
    return _each("neuron", neurons, _neuron)


def _neuron(neuron: Element) -> Neuron:
    # By position and whatever their names, as LCFIVertex takes them.
    numbers = [number(child.text, f"<{child.tag[:40]}>") for child in neuron]
    return Neuron.of(neuron.get("Type", ""), integer(neuron.get("NumberOfInputs"), "NumberOfInputs"), numbers)


def from_text(text: str) -> Net:
    within(sum(map(text.count, " \t\r\n")), MAX_ELEMENTS, "words")
    numbered = enumerate(map(str.split, io.StringIO(text, newline=None)), 1)
    lines = ((line, words) for line, words in numbered if words)
    inputs, depth = _next(lines, "the numbers of inputs and layers", _sizes)
    normalisers = tuple(_next(lines, "a normaliser", _text_normaliser) for _ in range(inputs))
    layers = []
    for _ in range(depth):
        width = _next(lines, "a number of neurons", _width)
        layers.append(tuple(_next(lines, "a neuron", _text_neuron) for _ in range(width)))
    outputs = len(layers[-1]) if layers else 0
    targets = tuple(_next(lines, "an output's offset and range", _text_target) for _ in range(outputs))
    if extra := next(lines, None):
        raise LoadError(f"line {extra[0]}: the net is complete, but the file goes on")
    return Net(normalisers, tuple(layers), targets)


def _next(lines: Iterator[tuple[int, list[str]]], expected: str, read: Callable[[list[str]], T]) -> T:
    if not (found := next(lines, None)):
        raise LoadError(f"it ends where {expected} should follow")
    with naming_model(f"line {found[0]} ({expected})"):
        return read(found[1])


def _exactly(count: int, words: list[str]) -> list[str]:
    if len(words) != count:
        raise LoadError(f"it has {len(words)} words; expected {count}")
    return words


def _sizes(words: list[str]) -> tuple[int, int]:
    inputs, depth = (integer(word, "a count") for word in _exactly(2, words))
    within(inputs, MAX_WIDTH, "inputs")
    within(depth, MAX_LAYERS, "layers")
    return inputs, depth


def _width(words: list[str]) -> int:
    width = integer(_exactly(1, words)[0], "the count")
    within(width, MAX_WIDTH, "neurons")
    return width


def _text_normaliser(words: list[str]) -> Normaliser:
    return Normaliser(words[0], tuple(number(word, "a parameter") for word in words[1:]))


def _text_neuron(words: list[str]) -> Neuron:
    inputs = integer(words[1] if words[1:] else None, "its number of inputs")
    return Neuron.of(words[0], inputs, [number(word, "a weight") for word in words[2:]])


def _text_target(words: list[str]) -> Target:
    return Target(*(number(word, "a value") for word in _exactly(2, words)))


def to_xml(net: Net) -> str:
    root = Element("NeuralNet", NumberOfInputs=str(len(net.normalisers)), NumberOfLayers=str(len(net.layers)))
    for normaliser in net.normalisers:
        element = SubElement(
            SubElement(root, "InputNormalisationData"), "InputNormaliser", Type=normaliser.kind
        )
        for value in normaliser.parameters:
            SubElement(element, "parameter", Value=repr(value))
    for target in net.targets:
        SubElement(root, "TargetNormalisationData", Offset=repr(target.offset), Range=repr(target.range))
    for layer in net.layers:
        neurons = SubElement(root, "NeuronLayer", NumberOfNeurons=str(len(layer)))
        for neuron in layer:
            element = SubElement(neurons, "Neuron", Type=neuron.kind, NumberOfInputs=str(len(neuron.weights)))
            for weight in (*neuron.weights, neuron.bias_weight):
                SubElement(element, "weight").text = repr(weight)
            SubElement(element, "bias").text = repr(neuron.bias_input)
            SubElement(element, NEURONS[neuron.kind]).text = repr(neuron.parameter)
    ElementTree.indent(root, space="")
    # Marlin takes a file for XML only if its first word is this one.
    return f'<?xml version="1.0"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
