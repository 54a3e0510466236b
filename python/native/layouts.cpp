#include <nanobind/stl/string.h>

#include "bindings.h"
#include "explain/layout_picture.h"

namespace tegula::python {
namespace {

Tuple tuple_from(nb::handle value) {
  if (!nb::isinstance<nb::tuple>(value)) return nb::cast<int64_t>(nb::int_(value));
  std::vector<Tuple> items;
  for (nb::handle item : value) items.push_back(tuple_from(item));
  return Tuple(items);
}

}  // namespace

void bind_layouts(nb::module_& module) {
  nb::class_<Layout>(module, "Layout",
                     "A layout in CuTe's notation, such as '(4,8):(8,1)', or an expression such as "
                     "'coalesce((2,4):(1,2))'. Called with a coordinate, it gives the offset.")
      .def(nb::init<std::string>())
      .def_prop_ro("size", &Layout::size)
      .def_prop_ro("cosize", &Layout::cosize)
      .def("__call__",
           [](const Layout& layout, const nb::args& at) { return layout(tuple_from(at.size() == 1 ? at[0] : at)); })
      .def("__eq__", &Layout::operator==, nb::is_operator())
      .def("__hash__", [](const Layout& layout) { return nb::hash(nb::cast(to_string(layout))); })
      .def("__str__", [](const Layout& layout) { return to_string(layout); })
      .def("__repr__", [](const Layout& layout) { return "Layout('" + to_string(layout) + "')"; })
      .def("_repr_svg_", [](const Layout& layout) { return detail::LayoutPicture::of_offsets(layout).svg(); });
}

}  // namespace tegula::python
