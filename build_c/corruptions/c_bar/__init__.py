"""The corruptions of ImageNet-C-bar and CIFAR-10-C-bar (Mintun, Kirillov and Xie 2021).

Each has a parameter `level`, on the published scale of 0 to 10. They were published for squares of 224 and 32 pixels.
At other sizes, a pattern scales with the square root of the image's area. A grey image is treated as the red channel
of a colour image.
"""
