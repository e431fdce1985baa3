"""What the page may ask for. Files and cases go by number, never by path."""

from functools import partial

from flask import Blueprint, Response, abort, request
from pydantic import BaseModel, NonNegativeInt, PositiveInt, TypeAdapter

from oscc_tl.images.tiling import Box
from oscc_tl.viewer.cases import Query
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.evidence import Evidence
from oscc_tl.viewer.review import Mark
from oscc_tl.viewer.revision import save_revision
from oscc_tl.viewer.server import static_file
from oscc_tl.viewer.worker import Reply, Worker

_NUMBERS = TypeAdapter(list[NonNegativeInt])
_BOX = TypeAdapter(tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt])


class _Change(BaseModel):
    mark: Mark
    seen: Mark


def _query() -> Query:
    return Query.model_validate_json(request.args.get("q", "{}"))


def _box() -> Box:
    return _BOX.validate_json(f"[{request.args['box']}]")


def routes(cohort: Cohort) -> Blueprint:
    site = Blueprint("site", __name__)
    evidence, worker = Evidence(cohort), Worker()
    review, file_count = cohort.review, len(cohort.paths)

    def files_in(name: str) -> list[int]:
        files = _NUMBERS.validate_json(f"[{request.args.get(name, '')}]")
        return [file for file in files if file < file_count]

    @site.before_request
    def check_numbers() -> None:
        named = request.view_args or {}
        cases = cohort.levels.get(named.get("level", "file"))
        if not cases or named.get("case", 0) >= len(cases.keys):
            abort(404)
        if named.get("file", 0) >= file_count:
            abort(404)

    @site.get("/")
    def page() -> Response:
        return static_file("index.html")

    @site.get("/api/about")
    def about() -> Reply:
        return cohort.about()

    @site.get("/api/cases/<level>")
    def cases(level: str) -> Reply:
        return cohort.page(level, _query())

    @site.get("/api/case/<level>/<int:case>")
    def one_case(level: str, case: int) -> Reply:
        return cohort.case(level, case, _query())

    @site.get("/api/file/<int:file>")
    def one_file(file: int) -> Reply:
        return cohort.file(file, files_in("beside"), _query().threshold)

    @site.get("/piece/<int:file>/<int(max=20):halvings>/<int:column>/<int:row>")
    def piece(file: int, halvings: int, column: int, row: int) -> Response:
        return Response(cohort.pictures.piece(file, halvings, column, row), mimetype="image/jpeg")

    @site.get("/small/<int:file>")
    def small(file: int) -> Response:
        box = _box() if "box" in request.args else None
        return Response(cohort.pictures.small(file, box), mimetype="image/jpeg")

    @site.get("/api/tiles/<int:file>")
    def tiles(file: int) -> Reply:
        return worker.reply((request.path, cohort.modified(file)), partial(evidence.map, file))

    @site.get("/api/grad-cam/<int:file>/<int:tile>")
    def grad_cam(file: int, tile: int) -> Reply:
        return worker.reply(request.full_path, partial(evidence.grad_cam, file, _box()))

    @site.get("/api/similar/<int:file>/<int:tile>")
    def similar(file: int, tile: int) -> Reply:
        return worker.reply(request.full_path, partial(evidence.similar, file, tile, _box()))

    @site.get("/api/layout")
    def layout() -> Reply:
        return worker.reply(request.path, evidence.layout)

    @site.get("/api/colours")
    def colours() -> Reply:
        return cohort.colours(_query().by, _query().threshold)

    @site.get("/api/cards")
    def cards() -> Reply:
        return {"cards": cohort.cards(files_in("files"), _query().threshold)}

    @site.get("/api/marks")
    def marks() -> Reply:
        return cohort.marks()

    @site.post("/api/mark/<level>/<int:case>")
    def save_mark(level: str, case: int) -> Reply:
        change = _Change.model_validate(request.json)
        return {"mark": review.save(level, case, change.mark, change.seen)}

    @site.post("/api/manifest")
    def manifest() -> Reply:
        return save_revision(cohort)

    return site
