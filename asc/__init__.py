"""The science in plain PyTorch: data, features, models, methods and the engine that runs them."""
