"""The console, in the machine's own Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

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
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda message: self._note(message.text, "Content Security" in message.text))
        page.on("request", lambda request: self._note(request.url, not request.url.startswith(url)))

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

    def follow(self, link: str) -> None:
        self._go(self.page.locator("main").get_by_role("link", name=link, exact=True))

    def press(self, button: str) -> None:
        self._go(self.button(button))

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def _go(self, target: Locator) -> None:
        with self.page.expect_navigation():
            target.dispatch_event("click")

    def text(self, selector: str = "main") -> str:
        return self.page.locator(selector).inner_text()

    def rows(self, section: str = "") -> list[list[str]]:
        """The cells under a heading, or of the whole page."""
        scope = self.page.locator(f"section:has(> h2:text-is('{section}'))" if section else "main")
        return [
            [cell.strip() for cell in row.split("\t")] for row in scope.locator("tbody tr").all_inner_texts()
        ]
