"""Learns a surface from views of a volume, once in eager PyTorch and once with Tegula's kernels.

Both get the same weights, batches, optimiser and types. Each is scored on a view that it has not seen.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import kernels
import torch
import twin
from model import Surface
from skimage import io, util
from torch import Tensor
from tqdm import tqdm, trange
from views import Scene, eyes_all_round, points_along, rays_towards, read_volume

RATE = 0.01
UNSEEN_EYE = (1.0, 0.5, 0.45)


def graphed(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Takes one step, and records the next in a CUDA graph. Replaying that spares the host hundreds of launches."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay


def train(name: str, surface: Surface, rays: Tensor, pixels: Tensor, options: argparse.Namespace) -> float:
    """Gives the median time of a step, in seconds."""
    rate, has_graph = rays.new_tensor(RATE), rays.is_cuda and not options.no_graph
    optimiser = torch.optim.Adam(surface.parameters(), rate, (0.9, 0.99), 1e-15, fused=True, capturable=has_graph)

    def step() -> Tensor:
        chosen = torch.randint(len(rays), (options.rays,), device=rays.device)
        points = points_along(rays[chosen], options.samples, torch.rand(options.rays, 1, device=rays.device))
        loss = surface.loss(points, pixels[chosen])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.detach()

    take_step, times = graphed(step) if has_graph else step, []
    for index in (bar := trange(options.steps, desc=name)):
        start = time.perf_counter()
        rate.fill_(RATE * math.cos(math.pi / 2 * index / options.steps) ** 2)
        bar.set_postfix(loss=take_step().item(), refresh=False)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command_line(has_gpu: bool) -> argparse.ArgumentParser:
    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("it must be positive")
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volume", nargs="?", type=Path, help="a .npy file of three axes; by default, nilearn's brain")
    parser.add_argument("--threshold", type=float, default=0.6, help="where the solid begins, from 0 to 1")
    parser.add_argument("--views", type=count, default=96 if has_gpu else 24, help="to learn from")
    parser.add_argument("--size", type=count, default=384 if has_gpu else 64, help="of a view, in pixels")
    parser.add_argument("--steps", type=count, default=500 if has_gpu else 200)
    parser.add_argument("--rays", type=count, default=16384 if has_gpu else 256, help="in a step")
    parser.add_argument("--samples", type=count, default=128 if has_gpu else 32, help="along a ray")
    parser.add_argument("--no-graph", action="store_true", help="launch each kernel from Python, on both sides")
    parser.add_argument("--output", type=Path, default=Path("surface.png"), help="gets the unseen view and both fits")
    return parser


def main() -> None:
    has_gpu = torch.cuda.is_available()
    device, rows, dtype = ("cuda", 1 << 18, torch.bfloat16) if has_gpu else ("cpu", 1 << 14, torch.float32)
    parser = command_line(has_gpu)
    options = parser.parse_args()
    if not 0 <= options.threshold < 1:
        parser.error("--threshold must be at least 0, and less than 1")
    if options.output.suffix != ".png" or not options.output.parent.is_dir():
        parser.error("--output must be a .png file in a folder that exists")
    try:
        scene = Scene(read_volume(options.volume).to(device), options.threshold)
    except ImportError as error:
        parser.error(f"{error}: run `pip install nilearn`, or give a volume of your own")
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.volume}: {error}")

    views = [rays_towards(eye, options.size) for eye in eyes_all_round(options.views).to(device)]
    rays = torch.cat(views)
    pixels = torch.cat([scene.render(view, 2 * options.samples) for view in tqdm(views, "views")])
    unseen = rays_towards(torch.tensor(UNSEEN_EYE, device=device), options.size)
    pictures, times = [scene.render(unseen, 2 * options.samples)[:, :3]], []
    for name, ops in (("PyTorch", twin), ("Tegula", kernels)):
        torch.manual_seed(0)
        surface = Surface(ops, options.size / 3, rows, dtype).to(device)
        times.append(train(name, surface, rays, pixels, options))
        with torch.no_grad():
            parts = [surface(points_along(part, options.samples)) for part in unseen.split(options.rays)]
        pictures.append(torch.cat(parts)[:, :3])
        psnr = -10 * (pictures[-1] - pictures[0]).square().mean().log10()
        print(f"{name}: PSNR {psnr:.2f} dB, {1e3 * times[-1]:.2f} ms a step")
    print(f"Tegula's step is {times[0] / times[1]:.1f} times as fast")
    picture = torch.cat([each.view(options.size, options.size, 3) for each in pictures], 1)
    io.imsave(options.output, util.img_as_ubyte(picture.clamp(0, 1).cpu().numpy()), check_contrast=False)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
