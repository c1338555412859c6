"""Runs stages on Ray Tune: the queue of stages, the workers and the connection to Ray."""
