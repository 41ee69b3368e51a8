from types import SimpleNamespace

import pytest
import torch
from worlds import random_world

from skysift.models.family import Targets
from skysift.models.yolo_world.assignment import assign
from skysift.models.yolo_world.network import YoloWorld
from skysift.models.yolo_world.weights import translate

NOWHERE = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)


def random_targets(count, smallest, largest, side=128, pictures=3):
    sizes = torch.empty(count, 2).uniform_(smallest, largest)
    corners = torch.rand(count, 2) * (side - sizes)
    owners = torch.randint(pictures, (count,)).sort().values
    boxes = torch.cat([corners, corners + sizes], 1)
    return Targets(boxes, torch.randint(3, (count,)), owners, *NOWHERE)


@pytest.mark.parametrize("seed", range(3))
def test_loss_and_gradient_equal_ultralytics(seed):
    peer = random_world("n", seed=seed).train()
    peer.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    with torch.no_grad():  # Boxes of a few cells, so that the overlaps are not all near zero.
        for branch in peer.model[-1].cv2:
            branch[-1].bias.copy_(-0.5 * torch.arange(16).repeat(4))
    network = YoloWorld("n").train()
    assert network.load_state_dict(translate(peer.state_dict()), strict=False).missing_keys == [
        "bins"
    ]
    pixels, targets = torch.rand(4, 3, 128, 128), random_targets(20, 16, 70)
    low, high = (targets.boxes / 128).split(2, 1)
    batch = {
        "img": pixels,
        "txt_feats": peer.txt_feats,
        "batch_idx": targets.pictures.float(),
        "cls": targets.classes[:, None].float(),
        "bboxes": torch.cat([(low + high) / 2, high - low], 1),
    }
    expected = peer.loss(batch)[0] / len(pixels)
    terms = torch.stack(list(network.loss(pixels, peer.txt_feats, targets, {}).values()))
    torch.testing.assert_close(terms, expected, rtol=1e-3, atol=0)
    (terms.sum() + expected.sum()).backward()
    ours, theirs = network.reduce["P1"].conv.weight.grad, peer.model[0].conv.weight.grad
    assert (ours - theirs).norm() < 0.01 * theirs.norm()


def test_tiny_objects_get_a_cell_only_from_the_tiny_assignment():
    torch.manual_seed(0)
    prediction = YoloWorld("n", (), 8).predict(torch.rand(60, 3, 64, 64), torch.randn(1, 3, 8))
    targets = random_targets(60, 4, 4, side=64)
    targets = Targets(targets.boxes, targets.classes, torch.arange(60), *NOWHERE)
    classic, tiny = (assign(prediction, targets, tiny) for tiny in (False, True))
    assert len(classic.objects.unique()) < 30
    assert len(tiny.objects[tiny.scores > 0].unique()) == 60


def test_ignored_regions_and_empty_pictures():
    torch.manual_seed(0)
    network = YoloWorld("n", (), 8).eval()
    pixels, text = torch.rand(2, 3, 64, 64), torch.randn(1, 3, 8)
    none = NOWHERE[0], NOWHERE[1], NOWHERE[1]
    empty = network.loss(pixels, text, Targets(*none, *NOWHERE), {})
    assert empty["box"] == empty["dfl"] == 0 < empty["cls"]  # Case 5: background teaches too.
    second_ignored = Targets(*none, torch.tensor([[0.0, 0, 64, 64]]), torch.tensor([1]))
    first_alone = network.loss(pixels[:1], text, Targets(*none, *NOWHERE), {})
    torch.testing.assert_close(network.loss(pixels, text, second_ignored, {}), first_alone)
