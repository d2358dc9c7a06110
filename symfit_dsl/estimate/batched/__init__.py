"""Samples whose rows are read in batches."""
