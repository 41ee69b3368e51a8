"""Networks to something that scores pixels quickly."""
