"""Chart parsing."""
