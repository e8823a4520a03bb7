import build_c


@build_c.corruption(count=[1, 2, 3, 4, 5], level=220)
def bars(image, random, count, level):
    image[random.integers(image.shape[0], size=count)] = level
    return image


@build_c.corruption
def negative(image, random):
    return 255 - image
