"""Finding a formula: the search works on arrays, writes formula text, and fits that as usual."""
