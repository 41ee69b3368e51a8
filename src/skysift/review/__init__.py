"""The review page: see what a job found, correct it, and export the corrections."""
