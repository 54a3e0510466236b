// Escape counts over [-2,1] x [-1.5,1.5], with one pixel in each thread.
#include "tegula/tegula.h"

using namespace tegula;

void mandelbrot(Tensor out, Tile most) {
  auto [i, j] = grid(out.tiles({8, 32}), {.threads = 256});
  for (Thread t : threads()) {
    auto [down, across] = t.index({8, 32});
    Tile row = i * 8 + down, column = j * 32 + across, x = zeros({}, f32), y = x, n = zeros({}, i32);
    Tile cy = row.to(f32) * (3 / out.size(0).to(f32)) - 1.5, cx = column.to(f32) * (3 / out.size(1).to(f32)) - 2;
    auto is_inside = [&] { return n < most && x * x + y * y <= 4; };
    loop_while(is_inside, [&] {
      Tile next = x * x - y * y + cx;
      y = 2 * x * y + cy;
      x = next;
      n += 1;
    });
    store(out.at(row, column), n);
  }
}
TEGULA_EXPORT(mandelbrot);
