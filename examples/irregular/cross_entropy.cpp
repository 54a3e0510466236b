// Each row's cross-entropy loss, and its gradient. A row whose target is negative is ignored.
#include "tegula/tegula.h"

using namespace tegula;

void cross_entropy(Tensor logits, Tensor targets, Tensor losses, Tensor grad) {
  int64_t vocabulary = logits.constant_size(1);
  auto [i] = grid({logits.size(0)}, {.fast_math = true});
  Tile target = targets(i), x = load(whole(logits[i])).to(f32);
  Tile top = amax(x), e = exp(x - top), total = sum(e);
  Tile picked = load(logits.at(i, target)).fill(0).to(f32), counts = (target >= 0).to(f32);
  store(losses.at(i), where(target >= 0, top + log(total) - picked, 0));
  store(grad[i].tile({vocabulary}, {0}), (e / total - (arange(vocabulary) == target).to(f32)) * counts);
}
TEGULA_EXPORT(cross_entropy);
