"""Renders a volume by marching rays through it, with a texture and again with gathers."""

from collections.abc import Callable

import tegula.language as tg
from tegula.language import Tensor, Tile


def march(image: Tensor, steps: int, density_at: Callable[[Tile, Tile, Tile], Tile]) -> None:
    """One ray for each pixel of image (H,W,3), from a corner of the unit cube."""
    i, j = tg.grid(tg.ceil_div(image.size(0), 16), tg.ceil_div(image.size(1), 8), fast_math=True)
    up = 0.5 - (i * 16 + tg.arange(16)).to(tg.f32)[:, None] / image.size(0).to(tg.f32)
    right = (j * 8 + tg.arange(8)).to(tg.f32) / image.size(1).to(tg.f32) - 0.5
    colour, light, channel = tg.zeros((16, 8, 3)), tg.full((16, 8), 1), tg.arange(3).to(tg.f32)
    for step in tg.range(steps):
        depth = (step.to(tg.f32) + 0.5) / steps - 0.5
        along = 0.6 * depth + 0.8 * right
        density = density_at(
            0.5 + 0.8 * depth - 0.6 * right, 0.5 + 0.866 * up + 0.5 * along, 0.5 - 0.5 * up + 0.866 * along
        )
        absorbed = light * (1 - tg.exp(density * (-60.0 / steps)))
        colour += absorbed[..., None] * (0.3 - 1.1 * depth + 0.5 * (density[..., None] - 0.3) * (1 - channel))
        light -= absorbed
    tg.store(image.tile((16, 8, 3), (i, j, 0)), colour)


@tg.kernel
def by_texture(volume: tg.Texture, image, steps: int):
    march(image, steps, lambda *at: tg.sample(volume, *at).squeeze(2))


@tg.kernel
def by_gathers(volume, image, steps: int):
    def density_at(*at: Tile) -> Tile:
        positions = [each * size.to(tg.f32) - 0.5 for each, size in zip(at, volume.shape, strict=False)]
        low, share = [tg.floor(p).to(tg.i32) for p in positions], [p - tg.floor(p) for p in positions]

        def blended(*steps: int) -> Tile:
            if len(steps) == 3:
                return tg.load(volume.at(*(a + b for a, b in zip(low, steps, strict=True)), 0)).fill(0)
            return tg.lerp(blended(*steps, 0), blended(*steps, 1), share[len(steps)])

        return blended()

    march(image, steps, density_at)
