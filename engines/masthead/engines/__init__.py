"""Model bundles, their pre- and post-processing, and TensorRT and ONNX Runtime behind one interface."""
