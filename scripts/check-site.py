"""Open every page of the built site in Chromium, at phone and desktop widths, and fail on any overflow."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SITE_ROOT = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "build/docs").resolve()
PHONE_WIDTH, DESKTOP_WIDTH = 390, 1920
# At phone width a table may scroll within its wrapper. At desktop width it must fit without scrolling.
HARNESS = """<body><pre id="errors"></pre><script>
const errors = [];
async function checkPage(page, width) {
  const frame = Object.assign(document.createElement("iframe"), {src: page, width, height: 900});
  await new Promise(resolve => { frame.onload = resolve; document.body.append(frame); });
  const root = frame.contentDocument.documentElement, label = `${page.split("/").pop()} at ${width} px`;
  if (root.scrollWidth > root.clientWidth) errors.push(`${label}: the page is ${root.scrollWidth} px wide`);
  for (const wrapper of width == DESKTOP_WIDTH ? root.querySelectorAll(".table-wrapper") : [])
    if (wrapper.scrollWidth > wrapper.clientWidth + 1)
      errors.push(`${label}: "${wrapper.innerText.slice(0, 40)}" overflows`);
  if (/\\\\[a-z]{3}/.test([...root.querySelectorAll("math")].map(formula => formula.textContent).join("")))
    errors.push(`${label}: a formula shows raw TeX`);
  frame.remove();
}
(async () => {
  for (const page of PAGES) for (const width of [PHONE_WIDTH, DESKTOP_WIDTH]) await checkPage(page, width);
  document.getElementById("errors").textContent = JSON.stringify(errors);
})();
</script>"""

browser = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
if not browser:
    sys.exit("The site's check needs Chromium: put it on PATH, or set CHROMIUM.")
pages = [page.as_uri() for page in sorted([*SITE_ROOT.glob("*.html"), *SITE_ROOT.glob("notebooks/*.html")])]
with tempfile.TemporaryDirectory() as temporary_directory:
    harness = Path(temporary_directory, "check.html")
    constants = (
        f"<script>const PAGES = {json.dumps(pages)}, "
        f"PHONE_WIDTH = {PHONE_WIDTH}, DESKTOP_WIDTH = {DESKTOP_WIDTH};</script>"
    )
    harness.write_text(constants + HARNESS, "utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--virtual-time-budget=600000",
        f"--user-data-dir={temporary_directory}/profile",
        # Chromium's sandbox does not start as root.
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    result = subprocess.run(
        [browser, *flags, "--dump-dom", harness.as_uri()], capture_output=True, text=True, check=True
    )
errors = json.loads(html.unescape(re.search(r'<pre id="errors">(.+?)</pre>', result.stdout, re.DOTALL)[1]))
print(
    *errors,
    f"{len(pages)} pages checked at {PHONE_WIDTH} and {DESKTOP_WIDTH} px: {len(errors)} error(s)",
    sep="\n",
)
sys.exit(bool(errors) or not pages)
