import build_c


@build_c.corruption(divisor=[2, 3, 4])
def dim(image, random, divisor):
    return image // divisor
