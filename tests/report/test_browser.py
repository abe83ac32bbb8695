"""The report and DVC's plots in headless Chromium, with no network."""

import html
import json
import os
import re
import shutil

import numpy as np
import pytest

from tests.helpers.projects import Project
from tests.helpers.samples import SPECIAL_CLASS_NAMES, create_bar_images

pytestmark = pytest.mark.slow
CLASS_NAMES = [*SPECIAL_CLASS_NAMES[:-1], "</script><script>document.title='injected'</script>"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project.create_checkout(tmp_path_factory.mktemp("pages"))
    images, labels = create_bar_images(300, classes=6)
    labels[::7] = 0  # so that there are mistakes to show
    np.savez(project / "data.npz", images=images, labels=np.array(CLASS_NAMES)[labels])
    project.set_params({"data.source": "data.npz"})
    project.repro()
    return project


@pytest.fixture
def evaluate_in_browser(project, start_http_server, tmp_path):
    """Load `page` in an iframe of `width` pixels, and return `function(window, document)`."""

    def evaluate(page, width, function):
        (project / "frame.html").write_text(
            f'<pre></pre><iframe src="{page}" width="{width}" height="800"></iframe><script>'
            "onload = () => setTimeout(() => document.querySelector('pre').textContent = "
            f"JSON.stringify(({function})(frames[0], frames[0].document)), 3000)</script>"
        )
        output = project.run(
            shutil.which("chromium") or "chrome",
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={tmp_path}",
            *(
                "--virtual-time-budget=20000",
                "--dump-dom",
                f"{start_http_server(project.path)}/frame.html",
            ),
        )
        return json.loads(html.unescape(re.search("<pre>(.*)</pre>", output)[1]))

    return evaluate


@pytest.mark.parametrize("width", [360, 1280])
def test_report_fits_viewport_loads_images_and_sorts_tables(project, evaluate_in_browser, width):
    page_state = evaluate_in_browser(
        "reports/report.html",
        width,
        """(window, page) => {
          const table = page.querySelector(".sortable");
          const readColumn = index =>
            [...table.tBodies[0].rows].map(row => row.cells[index].textContent);
          const toggleSort = () =>
            (table.rows[0].cells[1].click(), readColumn(1).map(parseFloat));
          return {
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            imageWidths: [...page.images].map(image => image.naturalWidth),
            names: readColumn(0), title: page.title,
            ascending: toggleSort(), descending: toggleSort(),
          };
        }""",
    )
    assert page_state["overflow"] == 0
    assert len(page_state["imageWidths"]) > 7 and all(page_state["imageWidths"])
    assert set(page_state["names"]) == set(CLASS_NAMES) and page_state["title"] != "injected"
    ascending, descending = page_state["ascending"], page_state["descending"]
    assert ascending == sorted(ascending) == descending[::-1] != descending
    assert not re.search("https?://", (project / "reports/report.html").read_text("utf-8"))


def test_dvc_plots_render(project, evaluate_in_browser):
    project.run("dvc", "plots", "show")
    page = (project / "dvc_plots/index.html").read_text("utf-8")
    pattern = r'src="https://[^"]*/((vega[a-z-]*)@[\d.]+)"'
    versions = [version for version, _ in re.findall(pattern, page)]
    project.run(
        "npm", "install", "--prefix", ".", "--ignore-scripts", "--legacy-peer-deps", *versions
    )
    page = re.sub(pattern, r'src="node_modules/\2/build/\2.min.js"', page)
    page = page.replace("spec);", "spec, {renderer: 'svg'});")
    (project / "plots.html").write_text(page, "utf-8")
    plots = evaluate_in_browser(
        "plots.html",
        1280,
        """(window, page) => [...page.querySelectorAll(".vega-embed")].map(plot => ({
          text: plot.querySelector("svg.marks").textContent,
          markCount: plot.querySelectorAll(".role-mark > *").length,
        }))""",
    )
    assert len(plots) == 11 and all(plot["markCount"] for plot in plots)
    assert any("confusion matrix" in plot["text"] and "<b>bold" in plot["text"] for plot in plots)
