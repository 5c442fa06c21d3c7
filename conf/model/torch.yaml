# Any torch.nn.Module, as in model.module=my.nets:Net. It needs PyTorch.
name: torch
