"""Fits whose inputs are measured with error."""
