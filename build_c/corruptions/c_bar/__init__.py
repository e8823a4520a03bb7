"""The corruptions of ImageNet-C-bar and CIFAR-10-C-bar (Mintun, Kirillov and Xie 2021).

They were published for squares of 224 and 32 pixels. At any other size, the side that scales a pattern is that of the
square with the image's area. A grey image is treated as the red channel of a colour one.
"""
