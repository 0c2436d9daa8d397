"""Statistics that the systems share, beyond the figures of merit in `nn_core.metrics`."""
