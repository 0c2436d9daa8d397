"""Named, ragged, raw variables for a foreign model, whose file takes scaled and padded tensors."""
