"""Predicting rows that are held out, and choosing sizes by that."""
