"""The page at `/` and `/docs`, in Chromium."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from http_helpers import saved
from label_samples import pts
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--use-fake-device-for-media-stream",
]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
ONE_FACE = re.compile(r"^1 face found")

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory, portrait_jpeg):
    film = tmp_path_factory.mktemp("camera") / "film.mjpeg"
    film.write_bytes(portrait_jpeg)
    flags = [*FLAGS, f"--use-file-for-fake-video-capture={film}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def visit(browser, server):
    """Opens a page. A script error, or a request to anywhere but the service, fails the test."""
    faults, contexts = [], []

    def visit(path="/", base=server.url, **options):
        permissions = ["camera", "clipboard-read", "clipboard-write"]
        contexts.append(browser.new_context(permissions=permissions, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.route(
            re.compile(f"^(?!{re.escape(base)}/)"),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        page.goto(base + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def choose(page, name, data):
    page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": data})


def region(page, name):
    return page.get_by_role("row").filter(has_text=name).get_by_role("cell").last


def run_copied_command(page, folder):
    """Having kept in `folder` whatever the page saves."""
    expect(page.locator("#copy")).to_be_enabled()
    if "save" in page.inner_text("#copy"):
        with page.expect_download() as download:
            page.click("#copy")
        download.value.save_as(folder / download.value.suggested_filename)
    else:
        page.click("#copy")
    expect(page.locator("#status")).to_contain_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    return json.loads(subprocess.check_output(["sh", "-c", f"{command} -s"], cwd=folder))


def test_a_dropped_photo_is_marked_and_a_dragged_patch_hides_what_it_covers(visit, portrait_jpeg):
    page = visit()
    transfer = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
            return transfer;
        }""",
        list(portrait_jpeg),
    )
    page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})
    expect(region(page, "mouth")).to_have_text("visible")
    expect(page.locator("#facts")).to_contain_text("yaw")
    face = page.locator("#marks .contour").bounding_box()

    page.check("#cover")
    expect(region(page, "mouth")).to_have_text("covered")
    expect(page.locator("#marks .inferred")).to_have_attribute("d", re.compile("^M"))
    assert page.locator("#marks .contour").bounding_box() == pytest.approx(face, abs=10)

    page.hover("#patch")
    page.mouse.down()
    page.mouse.move(face["x"] + face["width"] / 2, face["y"] + face["height"] * 0.15, steps=3)
    page.mouse.up()
    expect(region(page, "left eye").last).to_have_text("covered")
    expect(region(page, "mouth")).to_have_text("visible")


def test_it_works_by_keyboard_on_a_phones_screen(visit):
    page = visit(**PHONE)
    for _ in range(5):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text(ONE_FACE)
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(region(page, "mouth")).to_have_text("covered")
    for _ in range(12):
        page.keyboard.press("ArrowDown")
    expect(region(page, "mouth")).to_have_text("visible")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    for part in "#photo", "#regions", "#facts":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    page.locator("#copy").scroll_into_view_if_needed()
    expect(page.locator("#photo")).to_be_in_viewport(ratio=0.99)


def test_the_copied_command_repeats_the_choices_for_any_file_name(visit, portrait_jpeg, tmp_path):
    name = """<img src=x> it's "$(me)", a;b.jpg"""
    page = visit()
    choose(page, name, portrait_jpeg)
    page.select_option("#model", "classic")
    page.select_option("#aligner", "sparse")
    expect(page.locator("#curl")).to_contain_text("sparse")
    expect(page.locator("#facts")).to_contain_text("classic:2")
    (tmp_path / name).write_bytes(portrait_jpeg)
    answer = run_copied_command(page, tmp_path)
    assert (answer["model"]["name"], answer["faces"][0]["fit"]["aligner"]) == ("classic", "sparse")
    assert page.locator("img").count() == 0


def test_the_copied_command_needs_no_file_that_the_user_lacks(visit, tmp_path):
    page = visit()
    page.click("#sample")
    assert run_copied_command(page, tmp_path)["faces"][0]["regions"]["mouth"]["visible"]
    page.check("#cover")
    expect(region(page, "mouth")).to_have_text("covered")
    assert not run_copied_command(page, tmp_path)["faces"][0]["regions"]["mouth"]["visible"]


def test_the_clicked_face_of_a_group_is_marked_and_stays_chosen(visit, portrait, second_portrait):
    page = visit()
    choose(page, "two.jpg", saved(np.hstack([portrait, second_portrait[:512]])))
    expect(page.locator("#face")).to_have_value("2")  # The larger.
    smaller = page.locator("#marks .contour").first.bounding_box()
    x, y = smaller["x"] + smaller["width"] / 2, smaller["y"] + smaller["height"] / 2

    def assert_it_is_chosen():
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        frame = page.locator("#marks .chosen").bounding_box()
        assert frame["x"] < x < frame["x"] + frame["width"]
        expect(page.locator("#face")).to_have_value("1")

    page.mouse.click(x, y)
    assert_it_is_chosen()
    page.select_option("#model", "classic")
    assert_it_is_chosen()
    page.select_option("#model", "default")
    page.check("#cover")
    expect(region(page, "mouth")).to_have_text("covered")
    page.fill("#size", "140")
    assert_it_is_chosen()


def test_a_webp_is_shown_as_its_orientation_says(visit, portrait):
    exif = Image.Exif()
    exif[0x0112] = 6
    page = visit()
    choose(page, "turned.webp", saved(np.rot90(portrait[:300]), "WEBP", exif=exif))
    expect(page.locator("#status")).to_have_text(ONE_FACE)
    assert page.eval_on_selector("#photo", "photo => [photo.width, photo.height]") == [512, 300]


@pytest.mark.parametrize(("kind", "route"), [("JPEG", "align"), ("PNG", "overlay")])
def test_a_slow_photo_shows_as_busy_and_does_not_replace_a_later_one(visit, portrait, kind, route):
    page, held = visit(), []
    page.route(f"**/v1/{route}?*", lambda request: held.append(request), times=1)
    with page.expect_request(f"**/v1/{route}?*"):
        choose(page, "slow", saved(np.hstack([portrait] * 2), kind))
    expect(page.locator("main")).to_have_attribute("aria-busy", "true")
    with page.expect_event("requestfailed", lambda request: request == held[0].request):
        choose(page, "later.jpg", saved(portrait[:300, 300:]))
    expect(page.locator("#status")).to_contain_text("No face was found")
    held[0].continue_()
    expect(page.locator("#curl")).to_contain_text("later.jpg")
    assert page.eval_on_selector("#photo", "photo => photo.width") == 212


def test_the_photo_check_gives_its_advice(visit):
    page = visit()
    page.click("#sample")
    page.get_by_text("Photo check").click()
    expect(page.locator("#checks li")).to_have_count(11)
    expect(page.locator("#advice")).not_to_contain_text("Uncover")
    page.check("#cover")
    expect(page.locator("#advice")).to_contain_text("Uncover your mouth.")
    expect(page.locator("#verdict")).to_have_text("The photo does not pass")
    expect(page.locator("#curl")).to_contain_text("/v1/check")


def test_a_dropped_folder_is_evaluated_and_its_report_shown(visit, model, portrait_jpeg, tmp_path):
    (tmp_path / "<i>a.jpg").write_bytes(portrait_jpeg)
    (tmp_path / "<i>a.pts").write_bytes(pts(model.align(portrait_jpeg).faces[0].landmarks))
    page = visit()
    expect(page.locator("#model")).to_have_value("default")
    browser = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in "dragEnter", "dragOver", "drop":
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 400, "y": 300, "data": data})
    report = page.frame_locator("#report")
    expect(report.locator("h1")).to_be_visible()
    assert page.get_attribute("#report", "sandbox") == ""
    expect(report.locator("body")).to_contain_text("<i>a.")
    expect(report.locator(".figures").first).to_have_css("display", "grid")
    with page.expect_download() as download:
        page.click("#save-report")
    assert download.value.path().read_text().startswith("<!doctype html>")

    page.set_input_files("#files", tmp_path / "<i>a.jpg")
    expect(page.locator("#status.fault")).to_contain_text("label")
    expect(page.locator("#report")).to_be_hidden()


def test_a_format_that_the_browser_cannot_show_is_shown_and_a_bad_file_explained(visit, portrait):
    page = visit()
    choose(page, "scan.tiff", saved(portrait, "TIFF"))
    expect(page.locator("#status")).to_have_text(ONE_FACE)
    expect(page.locator("#photo")).to_be_visible()
    choose(page, "notes.jpg", b"hello")
    expect(page.locator("#status.fault")).to_contain_text("JPEG")
    expect(page.locator("#photo")).to_be_hidden()


def test_the_camera_is_tracked_and_checked_live_and_no_click_leaves_it_on(visit, tmp_path):
    page = visit()
    page.evaluate(
        """() => {
            const devices = navigator.mediaDevices, ask = devices.getUserMedia.bind(devices);
            window.streams = [];
            devices.getUserMedia = (wish) => (streams[streams.length] = ask(wish));
        }"""
    )
    streams = "async () => (await Promise.all(streams)).map((stream) => stream.active)"
    page.dblclick("#camera")
    expect(page.locator("#status")).to_have_text("1 face tracked.")
    assert page.evaluate(streams) == [True]
    page.get_by_text("Photo check").click()
    expect(page.locator("#checks li")).to_have_count(11)
    page.get_by_role("button", name="Freeze the frame").dblclick()
    expect(page.locator("#camera")).to_have_text("Use the camera")
    assert run_copied_command(page, tmp_path)["checks"]["one_face"]["passed"]
    page.evaluate(
        "() => { for (const id of ['camera', 'sample']) document.getElementById(id).click() }"
    )
    assert page.evaluate(streams) == [False, False]


def test_a_service_with_keys_asks_for_one_and_keeps_it_out_of_the_command(visit, start_server):
    page = visit(base=start_server(FACEALIGN_API_KEYS="a-secret").url)
    page.fill("#key", "a-secret")
    page.keyboard.press("Enter")
    expect(page.locator("#key-form")).to_be_hidden()
    page.click("#sample")
    expect(page.locator("#status")).to_have_text(ONE_FACE)
    expect(page.locator("#curl")).to_contain_text("X-API-Key: $API_KEY")
    page.click("#camera")
    expect(page.locator("#status")).to_have_text("1 face tracked.")


def test_the_api_reference_loads_from_the_service_alone(visit):
    page = visit("/docs")
    page.get_by_text("Find the faces of a photo").click()
    expect(page.get_by_text("min_face_size").first).to_be_visible()


def test_the_api_reference_works_under_a_path_prefix(browser, server):
    def as_a_proxy(route):
        if not route.request.url.startswith(prefix):
            return route.abort()
        return route.fulfill(response=route.fetch(url=route.request.url.replace("/faces", "")))

    prefix = f"{server.url}/faces/"
    with browser.new_context() as context:
        context.route("**/*", as_a_proxy)
        page = context.new_page()
        page.goto(prefix + "docs")
        page.get_by_text("List the models").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(prefix + "v1/models") as answer:
            page.get_by_role("button", name="Execute").click()
        assert answer.value.status == 200
