"""The two papers' experiments: their tables as data, and one runner."""
