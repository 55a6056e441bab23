"""The PyTensor graphs that define every model, and their compiled derivatives."""
