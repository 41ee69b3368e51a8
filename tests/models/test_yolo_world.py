import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from skysift.errors import UsageError
from skysift.models.yolo_world.design import REDUCTIONS
from skysift.models.yolo_world.head import Head
from skysift.models.yolo_world.network import YoloWorld
from skysift.models.yolo_world.pinwheel import Pinwheel


def randomise_norms(module):
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight.data.uniform_(0.5, 1.5)
            norm.bias.data.normal_(0, 0.3)
            norm.running_mean.normal_(0, 0.1)
            norm.running_var.uniform_(0.1, 0.4)
    return module


@pytest.mark.parametrize(
    ("scale", "pinwheel", "count"),
    [
        ("n", "none", 3_695_183),
        ("n", "B+H", 3_624_663),
        ("s", "none", 12_759_880),
        ("s", "B", 12_759_880 + 4_496),
        ("s", "H", 12_759_880 - 286_336),
        ("s", "B+H", 12_478_040),
        ("m", "none", 28_376_158),
        ("l", "B+H", 45_705_170),
        ("x", "none", 72_886_377),
    ],
)
def test_parameter_counts(scale, pinwheel, count):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in YoloWorld(scale, pinwheel).parameters()) == count


def test_an_unknown_layer_is_refused():
    with pytest.raises(UsageError, match="P6"):
        YoloWorld("n", ["P1", "P6"])


@pytest.mark.parametrize("inputs", [3, 8])
@pytest.mark.parametrize("training", [False, True])
def test_pinwheel_follows_equations_1_and_2(inputs, training):
    torch.manual_seed(0)
    block = randomise_norms(Pinwheel(inputs, 16)).train(training)
    twin, x = copy.deepcopy(block), torch.randn(2, inputs, 10, 14)
    probes = [
        twin.across(F.pad(x, (3, 0, 1, 0))),
        twin.across(F.pad(x, (0, 3, 0, 1))),
        twin.down(F.pad(x, (0, 1, 3, 0))),
        twin.down(F.pad(x, (1, 0, 0, 3))),
    ]
    result = block(x)
    assert result.shape == (2, 16, 5, 7)
    torch.testing.assert_close(result, twin.fuse(torch.cat(probes, 1)), atol=1e-4, rtol=1e-4)


def test_the_stem_learns_its_statistics():
    block, x = Pinwheel(3, 16), torch.rand(4, 3, 32, 32) + 2
    for _ in range(300):
        seen = block.probe(x)
    assert (block.eval().probe(x) - seen).abs().mean() < 0.05 * seen.std()


@pytest.mark.parametrize("training", [False, True])
def test_the_folded_class_head_equals_the_plain_one(training):
    torch.manual_seed(0)
    head = randomise_norms(Head(16, 64, 24, 48)).train(training)
    twin, x, text = copy.deepcopy(head), torch.randn(2, 16, 5, 6), torch.randn(2, 3, 48)
    embedded = twin.norm(twin.embed(twin.region(x))).flatten(2)
    expected = (text @ embedded).mT * twin.logit_scale.exp() + twin.bias
    logits = head(x, text)[1]
    torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(head.norm.running_var, twin.norm.running_var)
    (logits.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(head.embed.weight.grad, twin.embed.weight.grad, atol=0.1, rtol=1e-3)


def test_folding_changes_nothing_with_pinwheels_everywhere():
    torch.manual_seed(0)
    network = randomise_norms(YoloWorld("n", REDUCTIONS, 32)).eval()
    pixels, text = torch.rand(2, 3, 64, 96), F.normalize(torch.randn(1, 3, 32), dim=2)
    with torch.no_grad():
        expected = network(pixels, text)
        network.fold()
        torch.testing.assert_close(network(pixels, text), expected, atol=1e-3, rtol=1e-3)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in network.reduce.modules())
