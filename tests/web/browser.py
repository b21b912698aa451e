"""A Chromium tab, with the assertions that every page must pass.

If LSA_SCREENSHOTS names a directory, each verified page is saved there in a wide and a narrow viewport.
"""

import csv
import io
import os
from contextlib import contextmanager
from pathlib import Path

import openpyxl
from axe_playwright_python.sync_playwright import Axe

from tests.web.services import PASSWORD

WIDE_VIEWPORT, NARROW_VIEWPORT = {"width": 1280, "height": 900}, {"width": 360, "height": 740}

_WCAG_TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]
# Reporting the elements that pass takes longer than the audit itself.
_AXE_OPTIONS = {"runOnly": _WCAG_TAGS, "resultTypes": ["violations"], "reporter": "no-passes"}
_HAS_HORIZONTAL_OVERFLOW = "document.documentElement.scrollWidth > innerWidth"


class Tab:
    def __init__(self, context, url, name, audit):
        self.page, self.url, self._name, self._audit = context.new_page(), url, name, audit
        self.errors, self.requested_routes, self.status_code, self.accepts_dialogs = [], set(), None, False
        self.page.on("dialog", self._handle_dialog)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", self._handle_console_message)
        self.page.on("response", self._handle_response)
        self.page.on("request", self._handle_request)

    def _handle_dialog(self, dialog):
        if dialog.type != "confirm":
            self.errors.append(dialog.message)
        dialog.accept() if self.accepts_dialogs else dialog.dismiss()

    def _handle_console_message(self, message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.errors.append(message.text)

    def _handle_request(self, request):
        if not request.url.startswith((self.url, "data:")):
            self.errors.append(request.url)

    def _handle_response(self, response):
        self.requested_routes.add(
            (response.request.method, response.url.removeprefix(self.url).partition("?")[0])
        )
        if response.request.is_navigation_request():
            self.status_code = response.status
        if response.status == 500:
            self.errors.append(response.url)

    def open(self, target):
        self.page.goto(target if target.startswith(self.url) else self.url + target)

    def sign_in(self, password=PASSWORD):
        self.get_field("Password").fill(password)
        self.click_button("Sign in")

    @contextmanager
    def expect_navigation(self):
        with self.page.expect_navigation():
            yield

    def get_field(self, label, index=0):
        """Return the visible control at `index` among those whose label starts with `label`."""
        labels = self.page.locator(f"xpath=//label[starts-with(normalize-space(), '{label}')]")
        return labels.locator("input, select, textarea").filter(visible=True).nth(index)

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    def get_link(self, name):
        return self.page.get_by_role("main").get_by_role("link", name=name).first

    def click_button(self, name):
        with self.expect_navigation():
            self.get_button(name).click()

    def follow_link(self, link):
        with self.expect_navigation():
            (self.get_link(link) if isinstance(link, str) else link).click()

    def get_texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_text_contents()]

    @property
    def text(self):
        return self.page.locator("body").inner_text()

    def download_file(self, control):
        with self.page.expect_download() as download:
            control.click()
        return Path(download.value.path()).read_bytes()

    def download_table(self):
        """Return the downloaded rows, after asserting that CSV and XLSX have equal text and no formula."""
        text, workbook = (
            self.download_file(self.page.locator(f".toolbar :text-is('{label}')"))
            for label in ("CSV", "XLSX")
        )
        rows = list(csv.reader(io.StringIO(text.decode("utf-8-sig"), newline="")))
        cells = list(openpyxl.load_workbook(io.BytesIO(workbook)).active.iter_rows(max_row=len(rows)))
        assert not [cell for row in rows for cell in row if cell.startswith("=")]
        rows = [[cell[1:] if cell.startswith("'=") else cell for cell in row] for row in rows]
        for row, workbook_row in zip(rows, cells, strict=True):
            for value, cell in zip(row, workbook_row, strict=True):
                assert cell.data_type == "n" or (cell.data_type, cell.value) == ("s", value)
        return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]

    def verify_page(self, name, status_code=200):
        assert self.status_code == status_code, self.text
        assert not self.page.locator("img[src=x]").count()
        if self._audit:
            # The menu is the same on every page, and has more elements to audit than most pages.
            scope = None if name == "home" else {"exclude": ["#menu"]}
            audit = Axe().run(self.page, scope, _AXE_OPTIONS)
            assert not audit.violations_count, audit.generate_report()
        for viewport, viewport_name in (NARROW_VIEWPORT, "narrow"), (WIDE_VIEWPORT, "wide"):
            self.page.set_viewport_size(viewport)
            if directory := os.environ.get("LSA_SCREENSHOTS"):
                self.page.screenshot(
                    path=f"{directory}/{self._name}-{name}-{viewport_name}.png", full_page=True
                )
            assert not self.page.evaluate(_HAS_HORIZONTAL_OVERFLOW), (
                f"{name} is too wide for a {viewport_name} viewport"
            )
        assert not self.errors


@contextmanager
def open_tab(browser, url, name, audit=True):
    """Open a tab in a new browser context, so that it shares no cookies."""
    with browser.new_context(
        viewport=WIDE_VIEWPORT, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        context.set_default_timeout(60_000)
        yield Tab(context, url, name, audit)
