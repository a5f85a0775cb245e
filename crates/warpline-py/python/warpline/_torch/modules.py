"""Loading a model into a module, with the outcome of `load_state_dict`.

Plain parameters and buffers are filled directly. `load_state_dict` then gets those very tensors, which
it leaves alone, and for all else the file's tensors on the CPU. So every hook of a module runs, and
names and shapes are judged by PyTorch itself.
"""

import torch
from torch.nn import Module

from .. import _core
from .._safetensors.part import Part
from .filling import fill
from .memory import CPU, covering, has_memory, layout_of, overlapping
from .reading import TorchReader


def load_module(module: Module, model: _core.Model, may_map: bool) -> tuple[set[str], list[str]]:
    """Return the names that the model lacks, and those that the module lacks."""
    names, tensors = model.names(), module.state_dict()
    stored, groups = set(names), overlapping(tensors)
    own, parts = _plain_tensors(module) if _loads_in_any_order(module) else {}, {}
    for name, tensor in own.items():
        if name in stored and tensor.shape == layout_of(model, part := Part.whole(model, name))[1]:
            parts[name] = part
    # Among tied tensors, the order of loading decides.
    for group in groups:
        if any(name in stored and name not in parts for name in group):
            parts = {name: part for name, part in parts.items() if name not in group}
    others = TorchReader(model, CPU, may_map).all([name for name in names if name not in parts])
    fill(model, own, parts)
    state = {name: own[name].detach() if name in parts else others[name] for name in names}
    outcome = module.load_state_dict(state, strict=False)

    missing, unexpected = set(outcome.missing_keys), list(outcome.unexpected_keys)
    for group in map(sorted, groups):
        whole = covering(tensors, group)
        if kept := next((name for name in whole if name in stored), whole[0] if whole else None):
            unexpected += [name for name in group if name != kept and name not in missing]
            missing -= set(group) - {kept}
    return missing, unexpected


def _loads_in_any_order(module: Module) -> bool:
    """A hook that runs after one child may change another."""
    children = (each for each in module.modules() if each is not module)
    has_late_hooks = any(child._load_state_dict_post_hooks for child in children)
    return type(module).load_state_dict is Module.load_state_dict and not has_late_hooks


def _plain_tensors(module: Module, prefix: str = "") -> dict[str, torch.Tensor]:
    """Return the tensors that `load_state_dict` would only copy into, in its order."""
    is_custom = type(module)._load_from_state_dict is not Module._load_from_state_dict
    if is_custom or module._load_state_dict_pre_hooks:
        return {}
    found = {
        prefix + name: tensor
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None
        and has_memory(tensor)
        and name not in module._non_persistent_buffers_set
    }
    for name, child in module._modules.items():
        if child is not None:
            found |= _plain_tensors(child, f"{prefix}{name}.")
    return found
