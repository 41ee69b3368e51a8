"""Grounding DINO, in IDEA's and MMDetection's releases."""
