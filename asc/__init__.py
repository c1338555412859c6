"""The science in plain PyTorch: data, features, models, methods and the engine that runs them."""

__version__ = "0.1.0"
