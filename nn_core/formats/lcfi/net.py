"""A net as LCFIVertex thinks of it, whichever way it was written down."""

from dataclasses import dataclass

from nn_core.errors import LoadError

# Each neuron type with the name of its parameter, and each normaliser with the number of its parameters.
NEURONS = {"SigmoidNeuron": "response", "TanSigmoidNeuron": "scale", "LinearNeuron": "slopeEnd"}
NORMALISERS = {"PassthroughNormaliser": 0, "GaussianNormaliser": 2, "RangeMappingNormaliser": 4}


@dataclass(frozen=True)
class Normaliser:
    kind: str
    parameters: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in NORMALISERS:
            raise LoadError(f"{self.kind[:40]!r} is not supported; the types are {', '.join(NORMALISERS)}")
        if len(self.parameters) != NORMALISERS[self.kind]:
            raise LoadError(
                f"{self.kind} has {len(self.parameters)} parameters, not {NORMALISERS[self.kind]}"
            )
        if self.kind == "GaussianNormaliser" and self.parameters[1] <= 0:
            raise LoadError(f"{self.kind} has a variance of {self.parameters[1]}; it must be positive")


@dataclass(frozen=True)
class Neuron:
    """It acts on ``sum(x * weights) + bias_input * bias_weight``."""

    kind: str
    weights: tuple[float, ...]
    bias_weight: float
    bias_input: float
    parameter: float

    @classmethod
    def of(cls, kind: str, inputs: int, numbers: list[float]) -> "Neuron":
        """From the numbers in a file's order."""
        if kind not in NEURONS:
            raise LoadError(f"{kind[:40]!r} is not supported; the types are {', '.join(NEURONS)}")
        if inputs < 1 or len(numbers) != inputs + 3:
            raise LoadError(
                f"a {kind} of {inputs} inputs holds {len(numbers)} numbers; expected {inputs + 3}: a weight "
                f"for each input, the bias weight, the bias input and the {NEURONS[kind]}"
            )
        return cls(kind, tuple(numbers[:inputs]), *numbers[inputs:])


@dataclass(frozen=True)
class Target:
    """An output is its neuron's value times ``range``, plus ``offset``."""

    offset: float
    range: float


@dataclass(frozen=True)
class Net:
    normalisers: tuple[Normaliser, ...]
    layers: tuple[tuple[Neuron, ...], ...]
    targets: tuple[Target, ...]

    def __post_init__(self) -> None:
        width = len(self.normalisers)
        if not (width and self.layers and all(self.layers)):
            raise LoadError("a net needs inputs, layers, and neurons in each layer")
        for depth, layer in enumerate(self.layers, 1):
            for place, neuron in enumerate(layer, 1):
                if (found := len(neuron.weights)) != width:
                    raise LoadError(f"neuron {place} of layer {depth} takes {found} inputs, but gets {width}")
            width = len(layer)
        if len(self.targets) != width:
            raise LoadError(f"it has {width} outputs, but an offset and a range for {len(self.targets)}")
