"""Functions of a Solution: figures of fit, predictions, intervals and tests."""
