"""A browser's tab, and a server that shows it one set of results after another."""

import json
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect
from werkzeug.serving import make_server

from oscc_tl.viewer.server import LOOPBACK
from tests.viewer.visiting import Visitor


class Tab:
    def __init__(self, context):
        self.server = make_server(LOOPBACK, 0, self._answer, threaded=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.context, self.faults, self._sites = context, [], {}
        for event in ("dialog", "weberror", "console"):
            context.on(event, lambda happened: self.faults.append(happened))
        ours = f"http://{LOOPBACK}:{self.server.port}/", "data:"
        context.on("request", lambda r: r.url.startswith(ours) or self.faults.append(r.url))
        self.page = context.new_page()

    def _answer(self, environ, respond):
        # A request that the last page left behind goes to that page's results.
        return self._sites[environ["PATH_INFO"].split("/")[1]](environ, respond)

    def view(self, results, **place):
        """Open those results, at a place that the address names."""
        self.visitor = Visitor(results, token=self.next_token)
        place = urlencode({name: json.dumps(value) for name, value in place.items()})
        return self.open(self.visitor.client.application, place)

    @property
    def next_token(self):
        return f"key{len(self._sites)}"

    def open(self, application, place=""):
        """One that was made with the `next_token`."""
        self._sites[token := self.next_token] = application
        self.page.goto(f"http://{LOOPBACK}:{self.server.port}/{token}/#{place}")
        return self.page

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def open_case(self, name):
        self.follow(name)
        expect(self.page.locator("#case-name")).to_have_text(name)
        expect(self.page.locator("#marking")).to_be_visible()

    def saved(self):
        expect(self.page.locator("#saved")).to_have_text("Saved")

    def marks(self):
        return {mark["name"]: mark for mark in self.visitor.get("marks")["marks"]}

    @contextmanager
    def delayed(self, pattern):
        """Requests that match get no answer until the end. Yields a wait for the first."""
        held, holding = [], [True]
        self.page.route(pattern, lambda r: held.append(r) if holding else r.continue_())

        def arrived():
            while not held:
                self.page.wait_for_timeout(10)

        yield arrived
        holding.clear()
        for route in held:
            route.continue_()
