"""Ultralytics' YOLO-World with random weights, as an oracle and a benchmark peer."""

import torch


def random_world(scale, names=("car", "person", "no. 2 buoy"), seed=0, pixels=None):
    """A model whose activations are neither vanishing nor huge, with random norm statistics.

    The statistics lie near those of `pixels` (uint8, height, width, 3), or else of noise.
    """
    from ultralytics.nn.tasks import WorldModel

    torch.manual_seed(seed)
    model = WorldModel(f"yolov8{scale}-worldv2.yaml", verbose=False)
    model.model[-1].nc = len(names)
    model.names = dict(enumerate(names))
    model.txt_feats = torch.nn.functional.normalize(torch.randn(1, len(names), 512), dim=2)
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith(("bn.bias", "norm.bias", "attn.bias")):
                weight.normal_(0.5, 0.2)
            elif name.endswith(("bn.weight", "norm.weight")):
                weight.uniform_(0.3, 0.7)
        for head in model.model[-1].cv4:
            head.bias.normal_(-2, 0.2)
            head.logit_scale.normal_(1, 0.2)
        for norm in norms:
            norm.momentum = 1.0
        noise = torch.rand(2, 3, 128, 128)
        model.train()(
            noise if pixels is None else torch.tensor(pixels).permute(2, 0, 1)[None] / 255
        )
        for norm in norms:
            norm.momentum = 0.03
            norm.running_mean += 0.1 * norm.running_var.sqrt() * torch.randn_like(norm.running_var)
            norm.running_var *= torch.empty_like(norm.running_var).uniform_(0.9, 1.5)
    return model.eval()


def save_world(model, path):
    """Let Ultralytics write the checkpoint, and return the model that it reads back from it."""
    from ultralytics import YOLOWorld

    wrapper = YOLOWorld("yolov8n-worldv2.yaml")
    wrapper.model = model
    wrapper.save(path)
    return YOLOWorld(path).model.float().eval()
