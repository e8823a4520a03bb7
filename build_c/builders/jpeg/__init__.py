"""Pillow's JPEG file of a colour image whose sides are multiples of 16, and Pillow's pixels for it, to the byte.

A build encodes 96 images for each that it reads, and libjpeg works on one block at a time. Here eight of the image's
16×16 units lie side by side, one in each lane. The arithmetic is libjpeg's, all in integers: JFIF's YCbCr, 4:2:0, and
the 13-bit factorisation of the DCT by Loeffler, Ligtenberg and Moschytz.
"""
