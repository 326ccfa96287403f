"""What a CUDA graph does, on the CPU: the same operations again, on the same memory, with no Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


class NoWaiting(TorchDispatchMode):
    """Refuses whatever makes the host wait for a GPU: reading a value, a shape that values decide, or a
    tensor made of Python's numbers, which would have to be copied over."""

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        if operation in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        elif operation is aten.lift_fresh.default:
            waits = args[0].ndim > 0
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if waits:
            raise RuntimeError(f"{operation} would wait for the GPU")
        return operation(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        only_views = operation.is_view or torch.Tag.inplace_view in operation.tags
        if operation.namespace == "aten" and not only_views:
            self.calls.append(
                (operation, *tree_map_only(torch.Tensor, _memory, (args, kwargs or {}, result)))
            )
        return result

    def replay(self):
        for operation, args, kwargs, places in self.calls:
            for place, new in zip(tree_leaves(places), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(place, torch.Tensor) and place.data_ptr() != new.data_ptr():
                    place.copy_(new)


def _memory(tensor):
    """The same cells, unknown to autograd."""
    return torch.empty(0, dtype=tensor.dtype).set_(tensor) if tensor.ndim else tensor.detach()


def record(warm_up, work):
    """Stands in for `training.cuda_graphs.record`."""
    warm_up()
    with _Recorder() as recorder, NoWaiting():
        result = work()
    return recorder.replay, result
