"""Pixels to detections: tiling, scoring and merging."""
