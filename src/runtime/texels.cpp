// Making textures. The devices on the host keep the texels in a dense array.
#include <bit>

#include "cuda/gpu.h"
#include "runtime/storage.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/texture.h"

namespace tegula {
namespace {

void check_texels(const Array& array, const TextureOptions& options) {
  if (array.rank() < 2 || array.rank() > 4 || array.size(-1) == 3 || array.size(-1) > 4 || array.element_count() == 0) {
    fail("a texture takes an array with one to three axes, and then one of 1, 2 or 4 channels, not ", to_string(array));
  }
  if (array.dtype() != f32 && array.dtype() != f16 && array.dtype() != u8)
    fail("a texture takes f32, f16 or u8, not ", array.dtype());
  using enum TextureOptions::Outside;
  if ((options.outside == wrap || options.outside == mirror) && !options.normalised)
    fail("a texture can wrap or mirror only if its coordinates are normalised");
}

cuda::TextureDescription description_of(const TextureOptions& options, int axes) {
  constexpr std::array modes{cuda::texture_clamps, cuda::texture_has_border, cuda::texture_wraps,
                             cuda::texture_mirrors};
  int mode = modes.at(static_cast<size_t>(options.outside));
  // The hardware filters a texture of one axis as a single row, which it would blend with the zeros beside it.
  return {.outside = {mode, axes > 1 ? mode : cuda::texture_clamps, mode},
          .filter = options.filter == TextureOptions::Filter::linear ? cuda::texture_linear : cuda::texture_nearest,
          .flags = options.normalised ? unsigned{cuda::texture_normalised} : 0};
}

/// The result has the dense array's shape, and the texture's handle for an address.
Array on_gpu(const Array& dense, const TextureOptions& options) {
  const cuda::Driver& driver = cuda::Driver::get();
  const cuda::Gpu& gpu = cuda::Gpu::get(dense.device().ordinal());
  cuda::ManagingGpu scope(gpu);
  auto size = [&](int from_end) {
    return from_end < dense.rank() ? static_cast<size_t>(dense.size(-1 - from_end)) : 0;
  };
  int format = dense.dtype() == f32 ? cuda::texels_f32 : dense.dtype() == f16 ? cuda::texels_f16 : cuda::texels_u8;
  cuda::ArrayDescription extents{size(1), size(2), size(3), format, static_cast<unsigned>(size(0))};
  cuda::TextureSource source;
  cuda::check(driver.create_array(&source.array, &extents), cat("making a texture of ", to_string(dense)).c_str());
  std::shared_ptr<void> memory = cuda::owned(source.array, driver.destroy_array, gpu);

  cuda::BoxCopy copy{.from = {.memory_type = cuda::memory_type_device, .device = dense.data()},
                     .to = {.memory_type = cuda::memory_type_array, .array = source.array},
                     .depth = std::max<size_t>(size(3), 1)};
  copy.row_bytes = copy.from.pitch = size(1) * size(0) * size_of(dense.dtype());
  copy.height = copy.from.height = std::max<size_t>(size(2), 1);
  cuda::check(driver.copy_box(&copy), "filling a texture");
  cuda::check(driver.synchronize_stream(nullptr), "filling a texture");

  uint64_t handle = 0;
  cuda::TextureDescription description = description_of(options, dense.rank() - 1);
  cuda::check(driver.create_texture(&handle, &source, &description, nullptr), "making a texture");
  Array texture = Array::wrap(dense.data(), dense.dtype(), dense.shape(), dense.device());
  detail::ArrayAccess::set_data(texture, std::bit_cast<char*>(handle));
  detail::ArrayAccess::storage(texture).release_with([&gpu, handle, memory] {
    // Kernels may still be reading it.
    cuda::ManagingGpu releasing(gpu);
    cuda::Driver::get().synchronize();
    cuda::Driver::get().destroy_texture(handle);
  });
  return texture;
}

Array texture_memory(const Array& array, const TextureOptions& options) {
  check_texels(array, options);
  if (array.device() == Device::meta()) return Array::empty(array.shape(), array.dtype(), array.device());
  Array dense = array.to(array.device());
  return array.device().kind() == Device::Kind::cuda ? on_gpu(dense, options) : dense;
}

}  // namespace

Texels::Texels(const Array& array, TextureOptions options)
    : array_(texture_memory(array, options)), options_(options) {}

}  // namespace tegula
