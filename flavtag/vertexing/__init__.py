"""From tracks to the primary vertex and each jet's decay vertices."""
