"""Whole jobs: from the sources that a user names to an output folder."""
