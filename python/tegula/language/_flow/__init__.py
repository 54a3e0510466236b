"""Makes Python's `for`, `while` and `if` run on the device when their bound or condition is a tile.

`source` finds a function's text, `jumps` turns `break`, `continue` and `return` into flags, and `rewriting` turns the
rest into calls. Those go to `regions` for statements and to `expressions` for expressions. `state` finds the tiles that
a loop or a branch must carry, and `names` says which variables it uses.
"""
