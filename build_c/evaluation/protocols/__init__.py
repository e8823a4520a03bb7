"""In which order and batches a model sees the images, when it is reset, and where a run can resume."""
