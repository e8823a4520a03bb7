"""`build-c corrupt`: a build whose samples are a source's files, and whose variants are copies of that source.

It has a `Plan` and a `BlockTask` of its own. Checkpoints, workers, destinations and the manifest are every build's.
"""
