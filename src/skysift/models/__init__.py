"""Model descriptions, checkpoints, and one folder for each family of networks."""
