import pytest
import torch
from skyground.modeling.common_bilinear import level_layout
from skyground.modeling.dino_deformable import sample_levels
from torch.nn import functional


@pytest.mark.parametrize("seed", range(5))
def test_plain_deformable_sampling_equals_grid_sample(seed):
    torch.manual_seed(seed)
    shapes = tuple(map(tuple, torch.randint(1, 9, (3, 2)).tolist()))
    sizes, extents = [height * width for height, width in shapes], torch.tensor(shapes).flip(-1)
    values, offsets = torch.randn(2, sum(sizes), 2, 5), 3 * torch.randn(2, 11, 2, 3, 4, 2)
    inputs = [tensor.requires_grad_() for tensor in (values, offsets, torch.rand(2, 11, 2, 3, 4))]
    references = 4 * torch.rand(2, 11, 3, 4)
    places = references[:, :, None, :, None, :2] + offsets * references[:, :, None, :, None, 2:]
    grids = (2 * (places + 0.5) / extents[:, None] - 1).permute(3, 0, 2, 1, 4, 5).flatten(1, 2)
    samples = [
        functional.grid_sample(level.permute(0, 2, 3, 1).reshape(4, 5, *shape), grid, align_corners=False)
        for level, shape, grid in zip(values.split(sizes, 1), shapes, grids, strict=True)
    ]
    expected = torch.einsum("lbhcqp,bqhlp->bqhc", torch.stack(samples).unflatten(1, (2, 2)), inputs[2]).flatten(2)
    found, grad = sample_levels(*inputs, references, level_layout(shapes, values.device)), torch.randn(2, 11, 10)
    both = [(result, torch.autograd.grad(result, inputs, grad)) for result in (found, expected)]
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)
