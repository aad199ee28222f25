"""The shipped models, a folder each. Installed as `faceparts_models`."""
