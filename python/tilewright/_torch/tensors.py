"""Between PyTorch's tensors and numpy's arrays."""

from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from tilewright._errors import Error


def to_array(name: str, tensor: torch.Tensor) -> NDArray[Any]:
    if tensor.is_meta:
        raise Error(f'"{name}" is on the meta device, so it has no values')
    plain = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    # numpy lacks the narrow floats, which ml_dtypes has under PyTorch's names.
    narrow = getattr(ml_dtypes, str(plain.dtype).removeprefix("torch."), None)
    if narrow is None:
        return np.asarray(plain.numpy())
    bits = torch.int16 if plain.element_size() == 2 else torch.uint8
    return np.asarray(plain.view(bits).numpy().view(narrow))


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    if not hasattr(ml_dtypes, array.dtype.name):
        return torch.from_numpy(array)
    bits = np.int16 if array.itemsize == 2 else np.uint8
    return torch.from_numpy(array.view(bits)).view(getattr(torch, array.dtype.name))
