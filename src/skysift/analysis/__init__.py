"""The figures of both papers, for any model or dataset."""
