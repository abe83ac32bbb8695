"""The page of `thimble serve`, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers.projects import Project, run_server
from tests.helpers.samples import write_photos
from thimble.core.files import read_csv

pytestmark = pytest.mark.slow
HTML_LABEL = "<img src=x onerror=alert(1)>"


@pytest.fixture(params=[(1280, 800), (375, 700)], ids=["laptop", "phone"])
def page(request):
    with sync_playwright() as playwright:
        camera_flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        offline_flag = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*camera_flags, offline_flag]
        )
        page = browser.new_page(viewport=dict(zip(("width", "height"), request.param, strict=True)))
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "request",
            lambda page_request: (
                page_request.url.startswith(("http://127.0.0.1", "data:"))
                or errors.append(page_request)
            ),
        )
        expect.set_options(timeout=20_000)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= request.param[0]
        assert not errors


@pytest.fixture(scope="module")
def photos_project(tmp_path_factory):
    image_directory = write_photos(tmp_path_factory.mktemp("page") / "photos", 150)
    for index in (0, 3, 6, 9):
        (image_directory / f"a/{index}.jpg").rename(image_directory / f"b/{HTML_LABEL}{index}.jpg")
    (image_directory / "a").rename(image_directory / HTML_LABEL)
    project = Project.create_with_init(image_directory.with_name("project"), image_directory)
    project.repro()
    project.run("thimble", "audit")
    return project


def test_drawing_and_camera_input_show_predictions(built_project, page):
    with run_server(built_project) as url:
        page.goto(url)
        labels = page.locator(".prediction .label")
        expect(labels).to_have_count(2)
        canvas_box = page.locator("#canvas").bounding_box()
        zero_stroke = [
            (0.5, 0.15),
            (0.3, 0.3),
            (0.28, 0.65),
            (0.5, 0.85),
            (0.7, 0.65),
            (0.7, 0.3),
            (0.5, 0.15),
        ]
        for index, (x, y) in enumerate(zero_stroke):
            page.mouse.move(
                canvas_box["x"] + x * canvas_box["width"],
                canvas_box["y"] + y * canvas_box["height"],
                steps=4,
            )
            if index == 0:
                page.mouse.down()
        expect(labels).to_have_text(["0", "0"])  # before the stroke ends
        page.mouse.up()
        expect(page.locator(".heatmap:visible")).to_have_count(2)
        expect(page.locator(".neighbors figure")).to_have_count(10)
        page.click("#clear")
        expect(labels).to_have_text(["No input"] * 2)
        page.click("#camera")
        expect(page.locator(".previews:visible")).to_have_count(2)
        page.get_by_text("Capture").click()
        expect(page.locator("#video")).to_be_hidden()


def test_upload_shows_prediction_or_decode_error(photos_project, page):
    with run_server(photos_project) as url:
        page.goto(url)
        expect(page.locator(".prediction")).to_have_count(1)
        page.set_input_files(
            "#file-input",
            [photos_project / f"../photos/{HTML_LABEL}/12.jpg", photos_project / "Makefile"],
        )
        expect(page.locator(".prediction .label")).to_have_text(HTML_LABEL)
        page.locator("#file-list button").nth(1).click()
        expect(page.locator("#error")).to_contain_text("Makefile: not an image")


def test_corrections_are_saved_undone_and_kept_after_reload(photos_project, page):
    corrections_path = photos_project / "corrections.csv"
    corrections_path.write_text("id,label\n")

    def wait_for_saved_labels(reviewed_count):
        expect(page.locator(".reviewed")).to_have_count(reviewed_count)
        return [row["label"] for row in read_csv(corrections_path)]

    with run_server(photos_project) as url:
        page.goto(f"{url}/#review")
        cards = page.locator(".sample")
        expect(cards.first).to_contain_text(f"b/{HTML_LABEL}")
        page.wait_for_function("() => document.querySelector('.sample img').naturalWidth === 120")
        for key in "adk":
            page.keyboard.press(key)
        assert wait_for_saved_labels(3) == [HTML_LABEL, "drop", ""]
        page.keyboard.press("u")
        assert wait_for_saved_labels(2) == [HTML_LABEL, "drop"]
        page.click("#undo")
        assert wait_for_saved_labels(1) == [HTML_LABEL]
        cards.nth(3).locator("select").select_option("c")
        assert wait_for_saved_labels(2) == [HTML_LABEL, "c"]
        page.reload()
        expect(page.locator(".reviewed .review-status")).to_have_text(
            [f"Relabeled as {HTML_LABEL}", "Relabeled as c"]
        )
