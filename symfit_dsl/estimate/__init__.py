"""A model, its rows and the options of a fit, to a Solution."""
