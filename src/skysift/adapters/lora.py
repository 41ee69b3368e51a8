"""LoRA (Hu et al., 2022), from peft."""

from collections.abc import Sequence

from torch import nn


def add_lora(network: nn.Module, layers: Sequence[nn.Module], rank: int) -> None:
    """Give each of `layers`, which are parts of `network`, a low-rank update."""
    from peft import LoraConfig, inject_adapter_in_model

    names = [name for name, module in network.named_modules() if module in layers]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=names), network)


def merge_lora(network: nn.Module) -> None:
    """Add the updates to the weights, after which they cost nothing."""
    from peft.tuners.lora import LoraLayer

    for name, module in list(network.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge()
            network.set_submodule(name, module.get_base_layer())
