// The parts of `feed_dots`.
#pragma once

#include "ir/box.h"
#include "passes/dots/fragments.h"

namespace tegula::passes {

/// For each `fetch`, how many of its tiles are in shared memory at once.
using Stages = std::map<const ir::Op*, int64_t>;

/// The fetches directly in a loop's body whose addresses are known trips ahead.
std::vector<ir::Op*> early_fetches(const ir::Function& function, const ir::Op& loop);
void feed_by_copies(ir::Function& function, const Stages& stages);

/// Moves what the host knows to the front, and puts the rest in a loop over the grid. Returns the rest.
ir::Region make_persistent(ir::Function& function);
/// What is computed from `index`.
std::set<ir::Value> varying_with(const ir::Region& region, ir::Value index);
/// The one in which the blocks of a pair differ.
ir::Value paired_index(const ir::Op& grid);
void feed_by_producer(ir::Function& function, const ir::Target& target, const Stages& stages);

/// Turns a `fetch` into the tile in one slot of `buffer`.
void become_slot(ir::Builder& builder, ir::Op& fetch, ir::Value buffer, ir::Value slot);

/// For boxes of `rows` rows of `row_bytes`.
ir::Value add_tensor_map(ir::Builder& builder, const ir::Box& box, int64_t row_bytes, int64_t rows);
/// Fastest axis first, for the box that lies this far into the window.
ir::Values box_coordinates(ir::Builder& builder, const ir::Box& box, int64_t along_row, ir::Value rows_down);

}  // namespace tegula::passes
