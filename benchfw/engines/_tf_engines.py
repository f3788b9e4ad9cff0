"""The TensorFlow engines."""
