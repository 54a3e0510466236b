"""The report's data, and its page in a real browser."""

import json
import shutil

import numpy as np
import pytest

import tegula as package

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> &amp; <!--"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("there is no Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    page, troubles = browser.new_page(), []
    page.on("pageerror", troubles.append)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        return page

    yield visit
    assert troubles == []


def test_the_page_says_who_holds_an_element(tegula, show, tmp_path):
    data = json.loads(tegula.output("explain", "transpose", "f32[4096,4096]", "--html", tmp_path / "r.html", "--json"))
    page = show(tmp_path / "r.html")
    assert "No finding" in page.inner_text("section >> nth=0")
    assert "store(" in page.inner_text(".source")
    assert "__global__" in page.text_content("pre")
    assert json.loads(page.text_content("#data")) == data

    # Thread 17's third register is worked out from the digits, the other way round from the page.
    layout = data["kernels"][0]["tiles"][0]["layout"]
    at = [0] * len(layout["shape"])
    for level, number in (("registers", 2), ("lanes", 17)):
        for digit in layout[level]:
            number, steps = divmod(number, digit["extent"])
            at[digit["axis"]] += steps * digit["step"]
    picture = page.locator("canvas").first
    box, (rows, columns) = picture.bounding_box(), layout["shape"][-2:]
    picture.hover(position={"x": (at[-1] + 0.5) * box["width"] / columns, "y": (at[-2] + 0.5) * box["height"] / rows})
    assert page.inner_text("#tip").startswith(f"[{','.join(map(str, at))}]: thread 17, register 2")


def test_the_page_shows_several_kernels_and_their_pipelines(tegula, show, tmp_path):
    tegula.output("explain", "attention", "f16[1,8,64,64]", *["f16[1,8,65536,64]"] * 2, "--html", tmp_path / "r.html")
    page = show(tmp_path / "r.html")
    assert [title.split("(")[0] for title in page.locator("h1").all_inner_texts()] == ["attention", "join_parts"]
    assert all(part in page.inner_text("main >> nth=0") for part in ("wgmma", "start the copies", "mbarriers"))
    assert page.evaluate("[...document.links].filter(link => !document.querySelector(link.hash)).length") == 0


def test_text_from_the_user_stays_text(show, tmp_path):
    source = tmp_path / "<b>naïve.cpp"
    source.write_bytes(
        f"""#include "tegula/tegula.h"
using namespace tegula;
void strided(Tensor x, Tensor y) {{
  auto [i] = grid(x.tiles({{256}}), {{.threads = 256}});  // {HOSTILE}
  for (Thread t : threads()) store(y.at(t.index() * 8), load(x.at(i * 256 + t.index())));  // BYTE
}}
TEGULA_EXPORT(strided);
""".encode().replace(b"BYTE", b"\xff")
    )
    kernel, x, y = package.load(source).strided, np.ones(512, np.float32), np.zeros(2048, np.float32)
    (tmp_path / "r.html").write_text(kernel.explain(x, y, format="html"), encoding="utf-8")
    page = show(tmp_path / "r.html")
    assert page.inner_text(".finding >> nth=0").startswith("<b>naïve.cpp:5 The store to argument 2 is uncoalesced")
    assert HOSTILE in page.inner_text(".source")
    assert "\ufffd" in page.inner_text(".source")
    assert page.locator("img, b").count() == 0

    kernel.simulate(x[:256], y)
    assert y.sum() == 256
    with pytest.raises(package.Error, match=r"naïve\.cpp:5.*race"):
        kernel.simulate(np.arange(512, dtype=np.float32), y)
