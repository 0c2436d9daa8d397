"""A torch module for any task: hltml train TASK.yaml --set network.module=examples/own_network.py:Tagger"""

import torch
from torch import nn

WIDTH = 32


class Tagger(nn.Module):
    """Each group of features is encoded and, if it is a sequence, summed. `widths` has their numbers."""

    def __init__(self, widths, outputs):
        super().__init__()
        self.encoders = nn.ModuleDict(
            {name: nn.Sequential(nn.Linear(width, WIDTH), nn.GELU()) for name, width in widths.items()}
        )
        joined = WIDTH * len(widths)
        self.head = nn.Sequential(
            nn.BatchNorm1d(joined), nn.Linear(joined, WIDTH), nn.GELU(), nn.Linear(WIDTH, outputs)
        )

    def forward(self, inputs):
        """Scaled features by name: (n, F) for the objects; (n, limit, F) and NAME_mask for a sequence."""
        parts = []
        for name, encoder in self.encoders.items():
            x = encoder(inputs[name])
            parts.append((x * inputs[f"{name}_mask"][..., None]).sum(1) if x.ndim == 3 else x)
        return self.head(torch.cat(parts, 1))
