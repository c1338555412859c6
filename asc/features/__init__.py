"""Log-mel features, their cache and their per-device moments."""
