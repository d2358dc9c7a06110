"""The fitted equation as a SQL expression that has `predict`'s value and never aborts a query.

`guards` rewrites the expression for databases that raise errors where IEEE arithmetic goes on,
`subexpressions` names the parts that would repeat, and a subclass in `dialects` prints it.
"""
