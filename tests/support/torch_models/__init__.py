"""Small torch networks of each family that hltml imports, with sizes and spellings drawn from a seed.

network = FAMILIES["edge_convolution"](np.random.default_rng(0))
model = imported(network.exported())
model(network.feed(rng, objects=3, length=12))
"""

from support.torch_models import convolutions, graphs, sets, transformers
from support.torch_models.network import FAMILIES, LENGTH

__all__ = ["FAMILIES", "LENGTH", "convolutions", "graphs", "sets", "transformers"]
