"""How a processor keeps its stack, and the rules that lead from a frame to its caller."""
