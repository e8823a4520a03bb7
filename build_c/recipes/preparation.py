# SHIM: delete this file
from build_c.recipes import preprocessing as _preprocessing

Preparation = _preprocessing.Preprocessing
UnfitImage = _preprocessing.ImageSizeError
prepared = _preprocessing.preprocess
MAX_SIDE = _preprocessing.MAX_SIDE
exactly = _preprocessing.require_size
squeezed = _preprocessing.resize_to_square
centre_of_256 = _preprocessing.resize_256_and_crop
