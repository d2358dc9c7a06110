"""Block reduction and the least-squares back ends. Arrays only."""
