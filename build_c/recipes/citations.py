"""The papers that published the recipes."""

IMAGENET_C = """@inproceedings{hendrycks2019robustness,
  title     = {Benchmarking Neural Network Robustness to Common Corruptions and Perturbations},
  author    = {Hendrycks, Dan and Dietterich, Thomas},
  booktitle = {International Conference on Learning Representations},
  year      = {2019}
}"""
MNIST_C = """@article{mu2019mnistc,
  title   = {{MNIST-C}: A Robustness Benchmark for Computer Vision},
  author  = {Mu, Norman and Gilmer, Justin},
  journal = {arXiv:1906.02337},
  year    = {2019}
}"""
COCO_C = """@article{michaelis2019winter,
  title   = {Benchmarking Robustness in Object Detection: Autonomous Driving when Winter is Coming},
  author  = {Michaelis, Claudio and Mitzkus, Benjamin and Geirhos, Robert and others},
  journal = {arXiv:1907.07484},
  year    = {2019}
}"""
C_BAR = """@inproceedings{mintun2021interaction,
  title     = {On Interaction Between Augmentations and Corruptions in Natural Corruption Robustness},
  author    = {Mintun, Eric and Kirillov, Alexander and Xie, Saining},
  booktitle = {Advances in Neural Information Processing Systems},
  year      = {2021}
}"""
STYLIZED = """@inproceedings{geirhos2019texture,
  title     = {{ImageNet}-trained {CNNs} are biased towards texture; increasing shape bias improves accuracy and
               robustness},
  author    = {Geirhos, Robert and Rubisch, Patricia and Michaelis, Claudio and Bethge, Matthias and
               Wichmann, Felix A. and Brendel, Wieland},
  booktitle = {International Conference on Learning Representations},
  year      = {2019}
}"""
