"""For use while Dynamo traces. It is a module of its own because importing it imports Dynamo, which takes seconds."""

import torch

from . import _allows_tf32

# Dynamo cannot trace a read of this setting, but compiles again when it changes.
allows_tf32 = torch.compiler.assume_constant_result(_allows_tf32)
