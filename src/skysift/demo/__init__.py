"""A rendered flight with known truth, and the whole job run on it."""
