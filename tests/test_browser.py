"""A student's first quarter of an hour: `course lab` on loopback, in headless Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

playwright = pytest.importorskip("playwright.sync_api")
pytest.importorskip("jupyterlab")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
PATIENCE = 240  # seconds, for a crowded machine with no kernel cache
TOKEN = "a-token-for-this-test"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")


@pytest.fixture
def address(tmp_path):
    """Runs `course lab` in an empty folder, with settings of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in homes}
    command = [sys.executable, "-m", "course", "lab", "--backend", "cpu", "--no-browser"]
    log = tmp_path / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=tmp_path,
            env=environment | {"JUPYTER_TOKEN": TOKEN},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/?token={TOKEN}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def page():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(PATIENCE * 1000)
        playwright.expect.set_options(timeout=PATIENCE * 1000)
        yield page
        browser.close()


def cell(page, text):
    """The code cell that contains `text`. JupyterLab only draws what is near the screen."""
    found = page.locator(".jp-CodeCell").filter(has_text=text).first
    notebook = page.locator(".jp-NotebookPanel .jp-WindowedPanel-outer")
    notebook.evaluate("element => element.scrollTop = 0")
    deadline = time.monotonic() + PATIENCE
    while not found.is_visible():
        assert time.monotonic() < deadline, f"no cell contains {text!r}"
        notebook.evaluate("element => element.scrollTop += 500")
        page.wait_for_timeout(100)
    found.scroll_into_view_if_needed()
    return found


def answer(page, body):
    """Type an answer to the ReLU exercise, run it and its check, and return the verdict."""
    cell(page, "def relu(").locator(".cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(f"@ti.kernel\ndef relu(x: Vector, out: Vector):\n    {body}")
    page.keyboard.press("Shift+Enter")
    check = cell(page, "relu_verdict =")
    check.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    return check.locator(".course-verdict")


def test_run_a_lesson_move_a_slider_and_solve_an_exercise(address, page, tmp_path):
    expect = playwright.expect
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    expect(page.locator(".jp-Notebook h1")).to_contain_text("Your first kernel")
    expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    assert (tmp_path / "kernel-course-lessons" / "01_first_kernel.ipynb").is_file()

    expect(page.locator(".jp-CodeCell .cm-lineNumbers").first).to_be_visible()  # verdicts cite them

    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
    expect(cell(page, "wasteful").locator(".jp-OutputArea")).to_contain_text("× as fast")

    explorer = cell(page, "LaunchCosts")
    picture = explorer.locator("img.widget-image")
    expect(picture).to_be_visible()
    before = picture.screenshot()
    shown = picture.get_attribute("src")
    explorer.locator(".noUi-handle").first.press("ArrowRight")
    expect(picture).not_to_have_attribute("src", shown)
    picture.evaluate("image => image.decode()")
    assert picture.screenshot() != before

    expect(cell(page, "relu_verdict =")).to_contain_text("relu: not attempted yet")
    verdict = answer(page, "for i in x: out[i + 1000000000] = x[i]")
    expect(verdict).to_contain_text("out-of-bounds")
    expect(verdict.get_by_text("Hint 2 of 3")).to_be_hidden()
    verdict.get_by_text("Hint 1 of 3").click()
    expect(verdict.get_by_text("Hint 2 of 3")).to_be_visible()
    expect(answer(page, "for i in x: out[i] = ti.max(x[i], 0.0)")).to_contain_text("relu: passed")

    assert [url for url in requests if url.startswith("http") and "//127.0.0.1:" not in url] == []
