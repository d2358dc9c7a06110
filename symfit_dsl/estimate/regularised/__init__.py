"""Ridge, the lasso, and regression on principal or partial least squares components."""
