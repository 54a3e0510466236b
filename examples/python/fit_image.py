"""Fits a feature grid and a small network to an image, once with PyTorch's grid_sample and once with Tegula's.

Under `torchrun`, each process takes a share of every batch.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from skimage import color, data, io, util
from torch import Tensor, nn
from tqdm import trange

import tegula.torch

FEATURES = 16
PIXELS_IN_A_CELL = 4
RANK, PROCESSES = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def read_image(path: Path | None) -> Tensor:
    """(height, width, 3), from 0 to 1. The default is a NASA photograph that scikit-image ships."""
    pixels = util.img_as_float32(data.astronaut() if path is None else io.imread(path))
    if pixels.ndim == 3 and pixels.shape[2] < 3:
        pixels = pixels[..., 0]
    if pixels.ndim not in (2, 3):
        raise ValueError(f"it is not one image: its shape is {pixels.shape}")
    return torch.tensor(color.gray2rgb(pixels) if pixels.ndim == 2 else pixels[..., :3])


class Field(nn.Module):
    def __init__(self, height: int, width: int, sample: Callable[..., Tensor], order: torch.memory_format) -> None:
        super().__init__()
        cells = 0.1 * torch.randn(1, FEATURES, height // PIXELS_IN_A_CELL + 1, width // PIXELS_IN_A_CELL + 1)
        self.cells = nn.Parameter(cells.contiguous(memory_format=order))
        self.network = nn.Sequential(nn.Linear(FEATURES, 32), nn.ReLU(), nn.Linear(32, 3))
        self.sample = sample

    def forward(self, points: Tensor) -> Tensor:
        colours: Tensor = self.network(self.sample(self.cells, points[None, None], align_corners=True)[0, :, 0].T)
        return colours


def fit(name: str, field: Field, image: Tensor, steps: int, batch: int) -> Tensor:
    rows, columns = (torch.linspace(-1, 1, size, device=image.device) for size in image.shape[:2])
    points, colours = torch.cartesian_prod(rows, columns).flip(1), image.flatten(0, 1)
    optimiser = torch.optim.Adam(field.parameters(), lr=0.02, fused=True)
    model = nn.parallel.DistributedDataParallel(field) if dist.is_initialized() else field
    torch.manual_seed(1 + RANK)
    times = []
    for _ in trange(steps, desc=name, disable=RANK > 0):
        start = time.perf_counter()
        chosen = torch.randint(len(points), (max(batch // PROCESSES, 1),), device=image.device)
        loss = nn.functional.mse_loss(model(points[chosen]), colours[chosen])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()  # Waits for the step.
        times.append(time.perf_counter() - start)
    with torch.no_grad():
        picture: Tensor = field(points).clamp(0, 1).view(image.shape)
    psnr = -10 * nn.functional.mse_loss(picture, image).log10()
    if RANK == 0:
        print(f"{name}: PSNR {psnr:.2f} dB, {1e3 * sorted(times)[steps // 2]:.2f} ms a step")
    return picture


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="by default, scikit-image's astronaut")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--batch", type=int, default=1 << 20 if device == "cuda" else 1 << 15)
    parser.add_argument(
        "--output", type=Path, default=Path("fit.png"), help="gets the image and both fits, side by side"
    )
    options = parser.parse_args()
    if options.steps < 1 or options.batch < 1:
        parser.error("--steps and --batch must be positive")
    if device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        image = read_image(options.image).to(device)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.image}: {error}")

    # Each gets the order in memory that suits it.
    contenders: list[tuple[str, Callable[..., Tensor], torch.memory_format]] = [
        ("PyTorch", nn.functional.grid_sample, torch.contiguous_format),
        ("Tegula", tegula.torch.grid_sample, torch.channels_last),
    ]
    pictures = [image]
    for name, sample, order in contenders:
        torch.manual_seed(0)
        field = Field(image.shape[0], image.shape[1], sample, order).to(device)
        pictures.append(fit(name, field, image, options.steps, options.batch))
    if RANK == 0:
        io.imsave(options.output, util.img_as_ubyte(torch.cat(pictures, 1).cpu().numpy()))
        print(f"wrote {options.output}")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
