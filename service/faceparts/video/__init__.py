"""Follows faces through video."""
