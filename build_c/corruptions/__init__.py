"""The corruption functions, and the building blocks that they share.

A corruption is a function `(image, rng, **parameters) -> image`:

- Both images are uint8 arrays of shape (height, width, channels), with 1 or 3 channels. The input is never changed.
- `rng` is the only source of randomness (see `stream.py`).
- Nothing is checked here. `build_c.recipes` declares the parameters and their bounds.
- Inside, pixel values are float32 *levels* from 0 to 255. At the end they are clipped, and the fraction is dropped, as
  in ImageNet-C. With `rounded=True` they are rounded instead, as in MNIST-C.

Most corruptions are a short Python function that allocates the output and calls a compiled `@kernel`. To learn the
style, read `jit.py`, the top of `simd.py`, and then `colour.py`.

ImageNet-C's corruptions are in `noise`, `blur`, `weather`, `fog`, `colour`, `digital`, `jpeg` and `spatter`. The other
benchmarks have their own modules: `imagecorruptions`, `mnist`, `imagenet_p`, `c_bar` and `stylize`.
"""
