"""`calibrate`: finding the levels at which each corruption has a given effect on the user's images.

`calibrate.py` takes a `sample` of the source, lets `search` try levels with one of the `measures`, and writes the
`output`.
"""
