"""The terms and citations of the standard suites, as their cards show them."""

IMAGENET_TERMS = (
    "The images derive from ImageNet and remain their owners'. ImageNet's terms of access "
    "(https://image-net.org/download) allow non-commercial research and education only, "
    "and sharing only with people who have accepted them."
)
CIFAR_TERMS = (
    "The images derive from CIFAR (https://www.cs.toronto.edu/~kriz/cifar.html), by Alex Krizhevsky, "
    "Vinod Nair and Geoffrey Hinton. Its terms apply; please cite its technical report."
)
MNIST_TERMS = "The digits derive from MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges. Its terms apply."
COCO_TERMS = (
    "The annotations are the COCO Consortium's, under CC BY 4.0 (https://cocodataset.org/#termsofuse). "
    "Each image keeps the licence that its annotation names."
)
OWN_TERMS = "The terms of the source images apply to these copies. build-c does not know what they are."
DEMO_TERMS = (
    "The photographs come with scikit-image, whose `skimage.data` documentation gives each one's origin "
    "and terms. Their labels are model-labelled, as the nearest ImageNet class."
)

IMAGENET = """@article{russakovsky2015imagenet,
  title   = {{ImageNet} Large Scale Visual Recognition Challenge},
  author  = {Russakovsky, Olga and Deng, Jia and Su, Hao and others},
  journal = {International Journal of Computer Vision},
  year    = {2015}
}"""
CIFAR = """@techreport{krizhevsky2009learning,
  title       = {Learning Multiple Layers of Features from Tiny Images},
  author      = {Krizhevsky, Alex},
  institution = {University of Toronto},
  year        = {2009}
}"""
MNIST = """@article{lecun1998gradient,
  title   = {Gradient-Based Learning Applied to Document Recognition},
  author  = {LeCun, Yann and Bottou, L{\\'e}on and Bengio, Yoshua and Haffner, Patrick},
  journal = {Proceedings of the IEEE},
  year    = {1998}
}"""
COCO = """@inproceedings{lin2014coco,
  title     = {Microsoft {COCO}: Common Objects in Context},
  author    = {Lin, Tsung-Yi and Maire, Michael and Belongie, Serge and others},
  booktitle = {European Conference on Computer Vision},
  year      = {2014}
}"""
