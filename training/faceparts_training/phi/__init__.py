"""Learns Φ, the convolutional networks of the `default` model. Only this needs PyTorch."""
