"""The console, in the machine's own Chromium."""

import html
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import requests
from playwright.sync_api import Browser, Locator, Page, sync_playwright

from support.access import Access


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not installed: run the tests with `./test pytest`"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


def path(*namespace: str, table: str = "", tab: str = "") -> str:
    """The page of `warehouse`, or of a namespace or table in it."""
    parts = ["/console/buckets/warehouse"]
    parts += ["namespaces", quote("\x1f".join(namespace), safe="")] if namespace else []
    parts += ["tables", quote(table, safe="")] if table else []
    return "/".join([*parts, tab]).rstrip("/")


class Console:
    """A tab. It notes script errors, breaches of the content policy, and requests to other hosts."""

    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url = page, url
        self.faults: list[str] = []
        self.hosts = (url,)
        page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda message: self._note(message.text, "Content Security" in message.text))
        page.on("request", lambda request: self._note(request.url, not request.url.startswith(self.hosts)))

    def _note(self, text: str, is_fault: bool) -> None:
        if is_fault:
            self.faults.append(text)

    def sign_in(self, access: Access, at: str = "/console") -> None:
        """Goes to `at`, and signs in with the keyboard alone."""
        self.open(at)
        self.page.get_by_label("Access key").fill(access.access_key)
        self.page.keyboard.press("Tab")
        self.page.keyboard.insert_text(access.secret_key)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def open(self, at: str) -> int:
        """Returns the status."""
        response = self.page.goto(self.url + at)
        assert response
        return response.status

    def follow(self, link: str, row: str = "") -> None:
        self._go(self._within(row).get_by_role("link", name=link, exact=True).first)

    def press(self, button: str, row: str = "") -> None:
        """`row` is a text of the row that has the button, where several have one."""
        self._go(
            self._within(row).get_by_role("button", name=button, exact=True) if row else self.button(button)
        )

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def said(self) -> str:
        return self.text("[role=status]")

    def refusal(self) -> str:
        return self.text("[role=alert]")

    def fits(self) -> bool:
        """Whether the page is no wider than the screen."""
        return bool(self.page.evaluate("document.documentElement.scrollWidth <= visualViewport.width"))

    def _within(self, row: str) -> Locator:
        return self.page.locator("tr", has_text=row) if row else self.page.locator("main")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def _go(self, target: Locator) -> None:
        with self.page.expect_navigation():
            target.press("Enter")

    def text(self, selector: str = "main") -> str:
        return self.page.locator(selector).inner_text()

    def rows(self, section: str = "") -> list[list[str]]:
        """The cells under a heading, or of the whole page."""
        scope = self.page.locator(f"section:has(> h2:text-is('{section}'))" if section else "main")
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
        return list(scope.locator("tbody tr").evaluate_all(cells))


def sign_in(access: Access, **fields: str) -> requests.Response:
    form = {"key": access.access_key, "secret": access.secret_key} | fields
    return requests.post(f"{access.url}/console/sign-in", form, allow_redirects=False)


class Visitor:
    """Someone who has signed in, without a browser."""

    def __init__(self, access: Access) -> None:
        self.url, self.cookies = access.url, sign_in(access).cookies
        [self.token] = set(re.findall(r'name="token" value="(\w+)"', self.get("/console").text))

    def get(self, at: str, **query: str) -> requests.Response:
        return requests.get(self.url + at, query, cookies=self.cookies)

    def post(self, at: str, headers: Any = None, files: Any = None, **form: str) -> requests.Response:
        form = {"token": self.token} | form
        return requests.post(self.url + at, form, cookies=self.cookies, headers=headers, files=files)

    def names(self, at: str, **query: str) -> list[str]:
        """The links in the first column."""
        page = self.get(at, **query)
        assert page.ok, page.text
        return [html.unescape(name) for name in re.findall(r"<tr><td><a [^>]*>([^<]*)", page.text)]
