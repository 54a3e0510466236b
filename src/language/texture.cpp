#include "language/promotion.h"
#include "language/texture_access.h"
#include "language/trace.h"
#include "support/text.h"

namespace tegula {

using detail::Trace;

Tile Texture::size(int axis, SourceLine where) const {
  return texels_.size(checked_axis(Trace::at(where), axis, rank()), where);
}

Tile sample(const Texture& texture, const std::vector<Operand>& coordinates, SourceLine where) {
  Trace::OnOneLine trace({0, where});
  if (std::ssize(coordinates) != texture.rank())
    fail_at(where, "a texture of rank ", texture.rank(), " takes as many coordinates, not ", coordinates.size());
  const Tensor& texels = detail::TextureAccess::tensor(texture);
  Shape shape = common_shape(*trace, trace->terms(coordinates));
  ir::Sample form{trace->read(texels).view.memory, {}};
  for (const detail::Term& term : trace->terms(coordinates))
    form.coordinates.push_back(broadcast(*trace, converted(*trace, term, f32), shape));
  std::vector<Operand> channels;
  for (int64_t count = texels.constant_size(-1); form.channel < count; ++form.channel)
    channels.emplace_back(trace->wrap(trace->emit(form, {f32, shape})).unsqueeze(-1));
  return join(channels, -1);
}

}  // namespace tegula
