"""The page in a real browser, with WebGL in software."""

import io
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import sync_playwright

from sggnets.pictures.error_page import Card, write_error_page
from sggnets.pictures.view import View
from sggnets.pictures.views import draw

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "</script><img src=x> $data"
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a view's page from above. It must neither fail nor fetch anything."""
    page, path = browser.new_page(viewport={"width": 640, "height": 300}), tmp_path / "a.html"
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_view(view):
        draw(path, view)
        page.goto(path.as_uri())
        press(page, "Top view")
        return page

    yield open_view
    page.close()
    assert (errors, requests) == ([], [path.as_uri()])


def press(page, name):
    page.get_by_role("button", name=name).click()


def screen(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    shot = page.screenshot(clip=page.locator("canvas").bounding_box())
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)


def quarters(page):
    """The strongest channel in the north-west, north-east, south-west and south-east."""
    image = screen(page)
    means = [image[y : y + 30, x : x + 30].mean((0, 1)) for y in (60, 200) for x in (60, 200)]
    return "".join("." if mean.min() > 250 else "RGB"[mean.argmax()] for mean in means)


def test_the_page_switches_layers_and_hides_classes(opened):
    points = np.indices((30, 30, 1)).reshape(3, -1).T * 1.0
    east, north = (points[:, :2] >= 15).astype(int).T
    names = ["tree", "water", HOSTILE]
    view = View(points, HOSTILE, east, names, predicted=True, confidence=0.4 + 0.55 * north)
    truth = np.append(2, north[1:])
    page = opened(view._replace(truth=truth, truth_names=names, unit="m"))
    assert quarters(page) == "GBGB"
    for layer, wanted in {"Errors": "RBBR", "Confidence": "BBRR", "Truth": "BBGG"}.items():
        press(page, layer)
        assert quarters(page) == wanted
    assert page.title() == page.inner_text("h1") == HOSTILE
    counted = [" ".join(line.split()) for line in page.locator("#legends label").all_inner_texts()]
    assert counted == ["tree 449 (49.9%)", "water 450 (50.0%)", f"{HOSTILE} 1 (0.1%)"]
    page.get_by_label("water").uncheck()
    press(page, "Errors")
    assert quarters(page) == "..BR"


def test_a_mesh_shows_its_hole_at_the_scale_of_the_bar(opened):
    page = opened(View(trimesh.creation.annulus(20, 50, 10).triangles, unit="mm"))
    row = screen(page)[150].min(axis=1) < 240
    length, unit = page.inner_text("#scale").split()
    pixel = float(length) / page.locator("#scale").bounding_box()["width"]
    assert unit == "mm"
    assert not row[150]
    assert row.sum() * pixel == pytest.approx(60, abs=2)


def test_the_page_of_errors_is_small_and_keeps_names_as_text(browser, tmp_path):
    view, names = View(np.random.default_rng(0).random((50, 3))), [HOSTILE, "b"]
    cards = [
        Card(f"{HOSTILE}{n}", HOSTILE, [(HOSTILE, "90%")], [(0, 1)], None) for n in range(9000)
    ]
    cards.append(Card("last", "True: b", [], [(1, 0)], lambda: view))
    counts, confusions = np.array([[5, 9000], [1, 7]]), [(0, 1, 9000), (1, 0, 1)]
    path, page, trouble = tmp_path / "errors.html", browser.new_page(), []
    write_error_page(path, (HOSTILE, HOSTILE), names, counts, confusions, cards, per_point=False)
    assert path.stat().st_size < 1_000_000
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("request", lambda request: request.url.endswith("/x") and trouble.append(request.url))
    page.goto(path.as_uri())
    assert (page.inner_text("h1"), page.inner_text("#picked")) == (HOSTILE, "Wrong files: 9,001")
    assert (page.locator("article").count(), page.locator("img").count()) == (60, 0)
    page.click("#more")
    assert page.locator("article").count() == 120
    page.click("td [data-cell='1,0']")
    assert page.locator("article .file").all_inner_texts() == ["last"]
    assert page.evaluate("document.images[0].decode().then(() => document.images[0].width)") > 100
    assert not trouble
