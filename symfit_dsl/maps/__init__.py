"""Nonlinear maps: rows as points in a few dimensions, at about their true distances."""
