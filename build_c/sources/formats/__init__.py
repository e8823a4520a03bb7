"""What a file holds: an image, arrays, a table of images or a WebDataset."""
