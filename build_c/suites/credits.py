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
OWNERS_TERMS = "The images remain their owners'; check the terms of your download before you share them."
IMAGENET_DERIVED_TERMS = (
    "The images derive from ImageNet, whose terms allow non-commercial research and education, "
    "and sharing only with people who accept those terms."
)
OBJECTNET_TERMS = (
    "ObjectNet's licence derives from Creative Commons Attribution 4.0, with two more clauses: it may never "
    "be used to tune a model's parameters, and an image may be posted only with its red border."
)
YOUTUBE_TERMS = f"The frames come from the videos of YouTube-BoundingBoxes. {OWNERS_TERMS}"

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


def _bibtex(key: str, title: str, authors: str, venue: str, year: int) -> str:
    fields = {"title": title, "author": authors.replace(", ", " and "), "booktitle": venue, "year": year}
    lines = ",\n".join(f"  {field} = {{{value}}}" for field, value in fields.items())
    return f"@inproceedings{{{key},\n{lines}\n}}"


VIDEO_SETS = _bibtex(
    "shankar2021time",
    "Do Image Classifiers Generalize Across Time?",
    "Vaishaal Shankar, Achal Dave, Rebecca Roelofs, Deva Ramanan, Benjamin Recht, Ludwig Schmidt",
    "ICCV",
    2021,
)
IMAGENET_A = _bibtex(
    "hendrycks2021nae",
    "Natural Adversarial Examples",
    "Dan Hendrycks, Kevin Zhao, Steven Basart, Jacob Steinhardt, Dawn Song",
    "CVPR",
    2021,
)
IMAGENET_R = _bibtex(
    "hendrycks2021many",
    "The Many Faces of Robustness: A Critical Analysis of Out-of-Distribution Generalization",
    "Dan Hendrycks, Steven Basart, Norman Mu, Saurav Kadavath, Frank Wang, Evan Dorundo, Rahul Desai, "
    "Tyler Zhu, Samyak Parajuli, Mike Guo, Dawn Song, Jacob Steinhardt, Justin Gilmer",
    "ICCV",
    2021,
)
IMAGENET_SKETCH = _bibtex(
    "wang2019learning",
    "Learning Robust Global Representations by Penalizing Local Predictive Power",
    "Haohan Wang, Songwei Ge, Zachary Lipton, Eric P. Xing",
    "NeurIPS",
    2019,
)
IMAGENET_V2 = _bibtex(
    "recht2019imagenet",
    "Do {ImageNet} Classifiers Generalize to {ImageNet}?",
    "Benjamin Recht, Rebecca Roelofs, Ludwig Schmidt, Vaishaal Shankar",
    "ICML",
    2019,
)
STYLIZED_IMAGENET = _bibtex(
    "geirhos2019texture",
    "{ImageNet}-trained {CNNs} are biased towards texture; increasing shape bias improves accuracy and robustness",
    "Robert Geirhos, Patricia Rubisch, Claudio Michaelis, Matthias Bethge, Felix A. Wichmann, Wieland Brendel",
    "ICLR",
    2019,
)
OBJECTNET = _bibtex(
    "barbu2019objectnet",
    "{ObjectNet}: A large-scale bias-controlled dataset for pushing the limits of object recognition models",
    "Andrei Barbu, David Mayo, Julian Alverio, William Luo, Christopher Wang, Dan Gutfreund, "
    "Josh Tenenbaum, Boris Katz",
    "NeurIPS",
    2019,
)
