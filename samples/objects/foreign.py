"""A foreign ONNX model as one that takes variables, which an ntuple can give."""

from nn_core import InputError, LoadError, Model
from nn_core.onnx.foreign import ForeignModel
from samples.objects.inputs import Sources


def with_named_inputs(model: ForeignModel, sources: Sources) -> tuple[Model, frozenset[str]]:
    """The model to run, and those of its variables that are masks."""
    try:
        if sources.columns:
            model = model.with_variables(sources.columns)
        if model.preprocessing is None:
            first = model.tensors[0]
            raise InputError(
                "it takes tensors, and does not name its variables. Put weaver's preprocess.json beside it, "
                f"or list the expressions for each input, as in `columns: {{{first.name!r}: [Jet_pt, ...]}}` "
                f"for {first.kind}."
            )
        return model.named(model.preprocessing.masks), model.preprocessing.masks
    except LoadError as error:
        raise InputError(str(error)) from None
