// softmax(scores) @ values, taken a tile of keys at a time.
#pragma once

#include <cfloat>

#include "tegula/tegula.h"

struct OnlineSoftmax {
  using Tile = tegula::Tile;

  OnlineSoftmax(int64_t rows, int64_t width)
      : top(tegula::full({rows, 1}, -FLT_MAX, tegula::f32)),
        total(tegula::zeros({rows, 1}, tegula::f32)),
        acc(tegula::zeros({rows, width}, tegula::f32)) {}

  void add(const Tile& scores, const Tile& values) {
    Tile next = maximum(top, amax(scores, 1)), p = exp(scores - next), fade = exp(top - next);
    total = total * fade + sum(p, 1);
    acc = acc * fade + dot(p.to(values.dtype()), values);
    top = next;
  }
  Tile result() const { return acc / maximum(total, 1e-30); }
  Tile log_sum_exp() const { return (top + log(total)).squeeze(1); }

  Tile top, total, acc;
};
