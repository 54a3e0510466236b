"""Each row's cross-entropy loss, and its gradient. A row whose target is negative is ignored."""

import tegula.language as tg


@tg.kernel
def cross_entropy(logits, targets, losses, grad):
    vocabulary, i = logits.constant_size(1), tg.grid(logits.size(0), fast_math=True)
    target, x = targets[i], tg.load(tg.whole(logits[i])).to(tg.f32)
    top = x.max()
    e = tg.exp(x - top)
    total, picked, counts = e.sum(), tg.load(logits.at(i, target)).fill(0).to(tg.f32), (target >= 0).to(tg.f32)
    tg.store(losses.at(i), tg.where(target >= 0, top + tg.log(total) - picked, 0))
    tg.store(grad[i].tile(vocabulary, 0), (e / total - (tg.arange(vocabulary) == target).to(tg.f32)) * counts)
