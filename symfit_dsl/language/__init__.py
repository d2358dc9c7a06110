"""Text to a syntax tree with spans, and on to expanded terms. Knows no data."""
