"""The models of the results in this folder."""

import numpy as np


def of_three(batch):
    return batch.sum(axis=(1, 2), dtype="int64")


def of_ten(batch):
    return batch.reshape(len(batch), -1)[:, :3000].reshape(-1, 10, 300).sum(axis=2, dtype="int64")


def of_thousand(batch):
    scores = np.zeros((len(batch), 1000))
    scores[:, [0, 281, 999]] = of_three(batch)
    return scores


def detect(batch):
    rights = [10 + int(image.max() - image.min()) / 40 for image in batch]
    return [{"boxes": [[2, 3, x, 11], [2, 3, x + 1, 12]], "scores": [x / 20, 0.1], "labels": [2, 1]} for x in rights]


def segment(batch):
    return batch.argmax(axis=3)
