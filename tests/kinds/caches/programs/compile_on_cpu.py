"""A job that compiles one kernel with torch.compile."""

import torch

print("result", torch.compile(lambda x: (x * 2 + 1).sin())(torch.arange(40.0)).tolist())
