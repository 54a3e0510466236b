"""Volume rendering. composite.cpp describes the arguments. A ray ends once little of its light is left."""

import tegula.language as tg

LEAST = 1e-4


@tg.kernel
def composite(sigma, delta, rgb, rays, out, n: int):
    r = tg.grid(rays.size(0), fast_math=True)
    first, count, k, depth, total = rays[r, 0], rays[r, 1], tg.zeros((), tg.i64), tg.zeros(()), tg.zeros((n, 4))
    sigma, delta, rgb = (x.narrow(0, first, count) for x in (sigma, delta, rgb))
    while (k * n < count) & (tg.exp(-depth) > LEAST):
        tau = (tg.load(sigma.tile(n, k)) * tg.load(delta.tile(n, k))).fill(0)
        light = tg.exp(-(depth + tg.cumsum(tau) - tau))
        weight = tg.where(light > LEAST, light * (1 - tg.exp(-tau)), 0)
        # The fourth column is absent, so it sums the weights themselves.
        total += weight[:, None] * tg.load(rgb.tile((n, 4), (k, 0))).fill(1)
        depth += tau.sum()
        k += 1
    tg.store(out.tile((1, 4), (r, 0)), total.sum(axis=0, keepdims=True))


@tg.kernel
def gradients(sigma, delta, rgb, rays, out, dout, dsigma, drgb, n: int):
    r = tg.grid(rays.size(0), fast_math=True)
    first, count, k, depth = rays[r, 0], rays[r, 1], tg.zeros((), tg.i64), tg.zeros(())
    g = tg.load(dout.tile((1, 4), (r, 0))).fill(0)
    rest = tg.sum(g * tg.load(out.tile((1, 4), (r, 0))).fill(0))
    sigma, delta, rgb, dsigma, drgb = (x.narrow(0, first, count) for x in (sigma, delta, rgb, dsigma, drgb))
    while (k * n < count) & (tg.exp(-depth) > LEAST):
        step = tg.load(delta.tile(n, k)).fill(0)
        tau = tg.load(sigma.tile(n, k)).fill(0) * step
        light = tg.exp(-(depth + tg.cumsum(tau) - tau))
        weight = tg.where(light > LEAST, light * (1 - tg.exp(-tau)), 0)
        value = tg.sum(g * tg.load(rgb.tile((n, 4), (k, 0))).fill(1), axis=1)
        slope = step * ((light - weight) * value - rest + tg.cumsum(weight * value))
        tg.store(dsigma.tile(n, k), tg.where(light > LEAST, slope, 0))
        tg.store(drgb.tile((n, 4), (k, 0)), weight[:, None] * g)
        rest, depth, k = rest - tg.sum(weight * value), depth + tau.sum(), k + 1
