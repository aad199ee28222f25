"""Fits, exports and evaluates faceparts models."""
