// Volume rendering. sigma and delta are (S) and rgb is (S,3). rays (R,2) holds each ray's first sample and its count,
// and out (R,4) gets colour and opacity. A ray ends once less than `least` of its light is left.
#include "tegula/tegula.h"

using namespace tegula;

constexpr double least = 1e-4;

void composite(Tensor sigma, Tensor delta, Tensor rgb, Tensor rays, Tensor out, int n) {
  auto [r] = grid({rays.size(0)}, {.fast_math = true});
  Tile first = rays(r, 0), count = rays(r, 1), k = zeros({}, i64), depth = zeros({}, f32), total = zeros({n, 4}, f32);
  auto part = [&](const Tensor& x) { return x.narrow(0, first, count); };
  auto goes_on = [&] { return k * n < count && exp(-depth) > least; };
  loop_while(goes_on, [&] {
    Tile tau = (load(part(sigma).tile({n}, {k})) * load(part(delta).tile({n}, {k}))).fill(0);
    Tile light = exp(-(depth + cumsum(tau, 0) - tau)), weight = where(light > least, light * (1 - exp(-tau)), 0);
    // The fourth column is absent, so it sums the weights themselves.
    total += weight.unsqueeze(1) * load(part(rgb).tile({n, 4}, {k, 0})).fill(1);
    depth += sum(tau);
    k += 1;
  });
  store(out.tile({1, 4}, {r, 0}), sum(total, 0));
}
TEGULA_EXPORT(composite);

/// Leaves the gradients of the samples that do not count as they are, so pass zeros.
void gradients(Tensor sigma, Tensor delta, Tensor rgb, Tensor rays, Tensor out, Tensor dout, Tensor dsigma, Tensor drgb,
               int n) {
  auto [r] = grid({rays.size(0)}, {.fast_math = true});
  Tile first = rays(r, 0), count = rays(r, 1), k = zeros({}, i64), depth = zeros({}, f32);
  Tile g = load(dout.tile({1, 4}, {r, 0})).fill(0), rest = sum(g * load(out.tile({1, 4}, {r, 0})).fill(0));
  auto part = [&](const Tensor& x) { return x.narrow(0, first, count); };
  auto goes_on = [&] { return k * n < count && exp(-depth) > least; };
  loop_while(goes_on, [&] {
    Tile step = load(part(delta).tile({n}, {k})).fill(0), tau = load(part(sigma).tile({n}, {k})).fill(0) * step;
    Tile light = exp(-(depth + cumsum(tau, 0) - tau)), weight = where(light > least, light * (1 - exp(-tau)), 0);
    Tile value = sum(g * load(part(rgb).tile({n, 4}, {k, 0})).fill(1), 1).squeeze(1);
    store(part(dsigma).tile({n}, {k}),
          where(light > least, step * ((light - weight) * value - rest + cumsum(weight * value, 0)), 0));
    store(part(drgb).tile({n, 4}, {k, 0}), weight.unsqueeze(1) * g);
    rest -= sum(weight * value);
    depth += sum(tau);
    k += 1;
  });
}
TEGULA_EXPORT(gradients);
