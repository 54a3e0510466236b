"""A histogram by bounds-checked atomics: values outside the range fall outside `counts`, and are skipped."""

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def histogram(values, counts, low: Tile, high: Tile):
    Values = values.tiles(1024)
    place = tg.floor((tg.load(Values[tg.grid(Values)]) - low) / (high - low) * counts.size(0))
    tg.atomic_add(counts.at(place.to(tg.i32)), 1)
