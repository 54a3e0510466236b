#!/usr/bin/env bash
# Draws the manual's pictures of layouts, into the folder that is given or docs/pictures.
set -euo pipefail
root=$(dirname "$0")/..
folder=${1:-$root/docs/pictures}
draw() { "${TEGULA_COMMAND:-$root/build/bin/tegula}" layout "${@:2}" --svg "$folder/$1.svg" >/dev/null; }

draw offsets '(4,(2,4)):(2,(1,8))'
draw naive '(8,1):(1,0)' --threads 8,8
draw conflicts '(8,8):(32,1)' --banks 4
draw swizzled 'Sw<5,0,5> o (8,8):(32,1)' --banks 4
draw blocks '((2,4),(4,4)):((4,32),(8,1))' --threads 8,16
draw accumulator '((4,8),(2,2)):((32,1),(16,8))' --threads 16,8
