"""The model of results.csv: the class is the colour channel with the largest sum."""


def predict(batch):
    return batch.sum(axis=(1, 2), dtype="int64")
