"""The taggers' inputs, from a jet's tracks and vertices."""
