"""The model interface, the registry, the store and the models."""
