"""Ray Tune trainables. Each loads its inputs from the store, calls `asc` and saves what comes out."""
