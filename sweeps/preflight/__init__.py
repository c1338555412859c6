"""The checks that refuse a study before Ray starts. `run` and `plan` share them."""
