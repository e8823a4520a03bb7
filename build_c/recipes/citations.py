# SHIM: delete this file
from build_c.recipes import imagecorruptions, imagenet, mnist

COCO_C = imagecorruptions.IMAGECORRUPTIONS.citation
IMAGENET_C = imagenet.IMAGENET.citation
MNIST_C = mnist.MNIST.citation
