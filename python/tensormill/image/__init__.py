"""`tf.image`. An image is [height, width, channels], and most functions take a batch of them too."""
