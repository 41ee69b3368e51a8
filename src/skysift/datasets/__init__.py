"""Labelled datasets in the field's formats."""
