"""Running a graph: the model, its plan for the interpreter, and the float64 reference."""
