"""One scikit-learn estimator a stage, each with its ONNX form."""
