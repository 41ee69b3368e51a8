"""Writing and drawing results."""
