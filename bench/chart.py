"""Draws the manual's chart, as SVG, from the figures of `tegula bench --json` and `attention.py --json`."""

import argparse
import json
from pathlib import Path
from xml.sax.saxutils import escape

SHOWN = (
    "add bf16[134217728]",
    "transpose bf16[16384,16384]",
    "trilinear f32[65536,8,256]",
    "cumsum f32[32768,4096]",
    "softmax bf16[32768,4096]",
    "softmax bf16[4096,50257]",
    "rms_norm bf16[32768,4096]",
    "layer_norm bf16[32768,4096]",
    "layer_norm bf16[4096,50257]",
    "matmul bf16 1024x1024x1024 a@b",
    "matmul bf16 8192x8192x8192 a@b",
    "matmul bf16 3000x5000x1000 a@b",
    "matmul bf16 128x512x16384 x@W.T",
    "attention B=4 S=4096 D=128",
    "attention B=4 S=4096 D=128 causal",
    "attention B=16 S=1024 D=128",
    "attention B=4 S=4096 D=64",
)
# A list in the files, its peer's field and name, and its colour.
GROUPS = (
    ("speeds", "copy_us", "a copy of the same bytes", "#3b7dd8"),
    ("products", "cublas_us", "cuBLAS", "#e08a3c"),
    ("attention", "cudnn_us", "cuDNN", "#3f9e63"),
)
LEFT, SCALE, LINE = 250, 360, 19


def chart(files: list[Path]) -> str:
    runs = [json.loads(path.read_text()) for path in files]
    cards = " and ".join(sorted({run["card"] for run in runs}))
    parts, y = [f'<text x="8" y="20" font-size="14">Speed as a share of the peer\'s, on an {escape(cards)}</text>'], 28
    for key, peer, title, colour in GROUPS:
        cases = [case for run in runs for case in run.get(key, []) if case["name"] in SHOWN]
        if cases:
            y += LINE + 4
            parts.append(f'<text x="{LEFT}" y="{y}" font-weight="bold">beside {title}</text>')
        for case in cases:
            share, y = case[peer] / case["tegula_us"], y + LINE
            parts.append(
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(case["name"])}</text>'
                f'<rect x="{LEFT}" y="{y - 12}" width="{SCALE * share:.0f}" height="15" fill="{colour}"/>'
                f'<text x="{LEFT + SCALE * max(share, 1) + 6:.0f}" y="{y}">{share:.2f}</text>'
            )
    parts.append(f'<path d="M{LEFT + SCALE} 40V{y + 8}" stroke="black" stroke-dasharray="3"/>')
    size = f'width="690" height="{y + 16}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    print(chart(parser.parse_args().files))
