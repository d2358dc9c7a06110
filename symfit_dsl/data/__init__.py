"""Tables to checked columns of float64 numbers and level codes."""
