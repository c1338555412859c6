"""Running packs of stages on Ray Tune."""
