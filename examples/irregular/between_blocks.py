"""Kernels whose blocks pass results to each other. between_blocks.cpp describes the arguments."""

import tegula.language as tg


@tg.kernel
def prefix_sums(x, words, out, n: int):
    tg.grid(x.tiles(n))
    i = left = tg.atomic_add(words.at(words.size(0) - 1), 1).fill(0)
    before, sums = tg.zeros((), tg.i32), tg.scan(tg.load(x.tile(n, i)).fill(0), 0, 0, lambda a, b: a + b)
    tg.atomic_store(words.at(i), 1 << 32 | sums[-1].to(tg.u32).to(tg.i64))
    while left > 0:
        back = tg.arange(32).to(tg.i32)
        seen = tg.atomic_load(words.at(left - 1 - back)).fill(2 << 32)
        ready, last = tg.where(seen >> 32 == 0, back, 32).min(), tg.where(seen >> 32 == 2, back, 32).min()
        before += tg.where((back < ready) & (back <= last), seen.to(tg.i32), 0).sum().to(tg.i32)
        left = tg.where(last < ready, 0, left - ready)
    tg.atomic_store(words.at(i), 2 << 32 | (before + sums[-1]).to(tg.u32).to(tg.i64))
    tg.store(out.tile(n, i), before + sums)


@tg.kernel
def split_product(x, w, parts, counts, y):
    m = x.constant_size(0)
    part, j = tg.grid(parts.size(0), tg.ceil_div(w.size(1), 64))
    steps, acc = tg.ceil_div(x.size(1), 64 * parts.size(0)), tg.zeros((m, 64))
    for k in range(part * steps, (part + 1) * steps):
        acc += tg.load(x.tile((m, 64), (0, k))) @ tg.load(w.tile((64, 64), (k, j)))
    tg.store(parts[part].tile((m, 64), (0, j)), acc)
    tg.release_fence()
    if tg.atomic_add(counts.at(j), 1).fill(0) == parts.size(0) - 1:
        tg.acquire_fence()
        total = tg.zeros((m, 64))
        for each in range(parts.size(0)):
            total += tg.load(parts[each].tile((m, 64), (0, j))).fill(0)
        tg.store(y.tile((m, 64), (0, j)), total)
        tg.atomic_store(counts.at(j), 0)
