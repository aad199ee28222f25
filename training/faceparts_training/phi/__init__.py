"""Learns Φ, the two convolutional maps of the `default` model. Only this needs PyTorch."""
