"""What the app's page may ask for. What needs pandas is imported late, for a quick start."""

import importlib
import json
import re
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file
from pydantic import TypeAdapter

from oscc_tl.app.demo import demo_form, is_demo
from oscc_tl.app.folders import Wanted
from oscc_tl.app.forms import EXPORT, FORMS, PAGES, SCORES
from oscc_tl.app.journal import Job
from oscc_tl.app.queue import Queue
from oscc_tl.messages.errors import UserError
from oscc_tl.runs.names import RECORD, REPORT
from oscc_tl.viewer.server import application, static_file
from oscc_tl.viewer.worker import Reply

_STATIC = Path(__file__).with_name("static")
_WANTED: TypeAdapter[Wanted] = TypeAdapter(Wanted)
_SERVED = re.compile(rf"{REPORT}|{PAGES}/[\w-]+\.html|{SCORES}|{EXPORT}(\.md)?")
# The pages that commands write have styles and pictures in them, and no script.
_WRITTEN_PAGES = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)
_VIEWERS_KEPT = 4


def routes(queue: Queue) -> Blueprint:
    site, home, journal = Blueprint("site", __name__), queue.home, queue.journal
    # Ready by the time that a user has read the first page.
    warm = threading.Timer(0.5, importlib.import_module, ["oscc_tl.app.results"])
    warm.daemon = True
    warm.start()

    def job_named(name: str) -> Job:
        with suppress(UserError):
            return journal.read(name)
        if job := _run_of_a_command(journal.out(name)):
            return job
        raise UserError(f"There is no run '{name}'. See the list of runs.")

    @site.before_request
    def wait_for_imports() -> None:
        # Two threads that import the same packages may each find the other's half made.
        if request.endpoint not in ("site.page", "site.asset", "site.runs"):
            warm.join()

    @site.errorhandler(OSError)
    def refused(error: OSError) -> Reply:
        return {"problem": f"{error.filename or 'A file'} cannot be used: {error.strerror}."}

    @site.get("/")
    def page() -> Response:
        return static_file("index.html", _STATIC)

    @site.get("/app/<name>")
    def asset(name: str) -> Response:
        return static_file(name, _STATIC)

    @site.get("/api/folder")
    def folder() -> Reply:
        return home.listing(request.args["path"], _WANTED.validate_python(request.args["wanted"]))

    @site.get("/api/sheet")
    def sheet() -> Reply:
        from oscc_tl.app.sheets import sheet_columns

        return sheet_columns(home.existing(request.args["path"]))

    @site.get("/api/model")
    def model() -> Reply:
        from oscc_tl.app.results import about_model

        return about_model(home, home.existing(request.args["path"]))

    @site.post("/api/demo")
    def demo() -> Reply:
        return demo_form(home)

    @site.post(f"/api/start/<any({', '.join(FORMS)}):kind>")
    def start(kind: str) -> Reply:
        return {"name": queue.start(kind, request.json).name}

    @site.post("/api/<any(stop, resume, forget):action>/<name>")
    def act(action: str, name: str) -> Reply:
        {"stop": queue.stop, "resume": queue.resume, "forget": journal.forget}[action](name)
        return {}

    @site.get("/api/runs")
    def runs() -> Reply:
        jobs = {job.name: job for job in queue.jobs() if job.kind != "check"}
        others = [path.parent for path in home.runs.glob(f"*/{RECORD}") if home.holds(path)]
        found = [_run_of_a_command(run) for run in others if run.name not in jobs]
        listed = sorted([*jobs.values(), *filter(None, found)], key=lambda job: -job.made)
        brief = {"name", "kind", "status", "made", "progress"}
        return {
            "folder": str(home.runs),
            "jobs": [
                j.model_dump(include=brief) | {"out": str(home.runs / j.name)} for j in listed
            ],
        }

    @site.get("/api/job/<name>")
    def job(name: str) -> Reply:
        job = job_named(name)
        out = journal.out(name, job.kind)
        return job.model_dump(exclude={"calls", "owner"}) | {
            "out": str(out),
            "written": out.exists(),
            "is_demo": is_demo(home, job.asked.get("data", "")),
            "commands": [call.line() for call in job.calls],
            "notices": [
                {"code": n.code, "text": str(n), "warns": n.is_warning, "values": n.values}
                for n in job.notices
            ],
        }

    @site.get("/api/result/<name>")
    def result(name: str) -> Reply:
        from oscc_tl.app.results import result_of

        return result_of(journal, job_named(name))

    @site.get("/example/<name>/<int:number>")
    def example(name: str, number: int) -> Response:
        from oscc_tl.app.results import example_picture

        picture = example_picture(journal, journal.read(name), number)
        return Response(picture, mimetype="image/jpeg") if picture else Response(status=204)

    @site.get("/file/<name>/<path:file>")
    def written(name: str, file: str) -> Response:
        if not (_SERVED.fullmatch(file) and (path := journal.out(name) / file).is_file()):
            abort(404)
        is_page = path.suffix == ".html"
        saved_as = file if is_page else name + "".join(path.suffixes)
        response = send_file(home.inside(path), as_attachment=not is_page, download_name=saved_as)
        response.headers["Content-Security-Policy"] = _WRITTEN_PAGES
        return response

    @site.get("/send/<name>")
    def to_send(name: str) -> Response:
        from oscc_tl.app.results import files_to_send

        content = files_to_send(home, journal.out(name))
        return send_file(content, as_attachment=True, download_name=f"{name}.zip")

    @lru_cache(_VIEWERS_KEPT)
    def viewer_of(source: Path, _written: float) -> Flask:
        from oscc_tl.app.results import cohort_within
        from oscc_tl.viewer.routes import routes

        return application(routes(cohort_within(home, source)), "view")

    @site.route("/view/<name>/", defaults={"rest": ""})
    @site.route("/view/<name>/<path:rest>", methods=["GET", "POST"])
    def view(name: str, rest: str) -> Any:
        """The viewer, as `oscc-tl view` serves it."""
        out = journal.out(name)
        is_run = (out / RECORD).exists()
        try:
            made = home.existing(str(out / (RECORD if is_run else SCORES))).stat().st_mtime
            viewer = viewer_of(out if is_run else out / SCORES, made)
        except UserError as error:
            return Response(str(error), 404, mimetype="text/plain")
        return Response.from_app(viewer, request.environ | {"PATH_INFO": f"/view/{rest}"})

    return site


def _run_of_a_command(folder: Path) -> Job | None:
    """One that was trained in a terminal, as with the command that the page shows."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        if record["status"] == "finished" and record["kind"] != "evaluation":
            made = (folder / RECORD).stat().st_mtime
            return Job(name=folder.name, kind="train", status="finished", made=made)
    return None
