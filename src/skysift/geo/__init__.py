"""Pixels to places on the ground, and sightings to objects."""
