"""Running a model on a dataset, and storing its predictions. Start reading at `loop.py`."""
