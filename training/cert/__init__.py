"""The recipe for data certification."""
