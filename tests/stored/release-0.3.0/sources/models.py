"""The models of this release's results. They compute in integers, so every machine gives their outputs."""

import numpy as np


def _levels(batch):
    return batch.sum(axis=(1, 2), dtype="int64") // (batch.shape[1] * batch.shape[2])


def logits(batch):
    return (_levels(batch) - 128) / 8


def probabilities(batch):
    weights = (batch[:, 2, 2].astype("int64") + 1) ** 3
    return weights / weights.sum(axis=1, keepdims=True)


def darkest_pixel(batch):
    return batch.min(axis=(1, 2)) / 8 - 16


def rounded(batch):
    return np.round(probabilities(batch) * 256) / 256


def shifted(batch):
    return np.roll(logits(batch), 1, axis=1)


def batch_dependent(batch):
    return logits(batch) - np.median(logits(batch), axis=0)


def _of_thousand(scores):
    wide = np.full((len(scores), 1000), -30.0)
    wide[:, [0, 281, 999]] = scores
    return wide


def imagenet(batch):
    return _of_thousand(logits(batch))


def other_imagenet(batch):
    return _of_thousand(batch[:, 50, 50, ::-1] / 16 - 8)


def of_ten(batch):
    return batch[:, 5, :10, 0] / 16 - 8


def detect(batch):
    rights = [10 + int(image.max() - image.min()) / 40 for image in batch]
    return [{"boxes": [[2, 3, x, 11], [2, 3, x + 1, 12]], "scores": [x / 20, 0.1], "labels": [2, 1]} for x in rights]


def segment(batch):
    return (batch[..., 1] > batch[..., 0]).astype("int64")


class Adapting:
    """Subtracts half of the last batch's levels, so its outputs show the order of batches and every reset."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.last = 0

    def __call__(self, batch):
        scores, self.last = logits(batch) - self.last / 2, logits(batch).max(axis=0)
        return scores


adapting = Adapting()
