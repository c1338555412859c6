"""The Python API, which `sweeps` exports and which is all that the command calls.

Each call loads only the libraries that it needs. With `show=True` it also prints what the command prints.
"""
