"""`tf.keras.preprocessing`: sequences, texts and images into arrays, in NumPy."""

from tensormill.keras.preprocessing import image, sequence, text

__all__ = ["image", "sequence", "text"]
