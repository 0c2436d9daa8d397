"""The recipe for a tau identifier."""
