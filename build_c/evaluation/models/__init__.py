"""Models of every kind, behind one small interface: `Model.predict` takes a batch of images."""
