"""One trainer for every family, and its recipes."""
