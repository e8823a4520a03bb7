"""Building a stream. Each step draws some of the source's images, and each is cropped and corrupted anew."""
