"""A module whose scores are the three channels' means, so close that an attack can change their order."""

import torch

model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 3, bias=False))
model[2].weight.data = 20 * torch.eye(3)
