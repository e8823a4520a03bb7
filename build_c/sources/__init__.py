"""List the samples of a source, whatever its form, without decoding any image.

`reader.read_source` is the way in. It takes three steps:

1. Find the files of the wanted split: `folders`, `archives`, `hub`, `splits` and `tree`.
2. Find the images in them: plain files, `webdataset`, `parquet` or `arrays`.
3. Give each image a key and a label, by the rules of its dataset: `imagenet`, `indexed` (CIFAR and MNIST), `coco`,
   `testbed` or `custom` (anyone's own images).

A published -C benchmark is listed by `released` instead. The result is a `samples.Listing`.
"""
