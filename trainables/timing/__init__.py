"""Times stages for `plan --measure`."""
