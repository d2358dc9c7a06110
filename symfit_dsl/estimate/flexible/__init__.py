"""Fits of smooths, networks and local regressions."""
