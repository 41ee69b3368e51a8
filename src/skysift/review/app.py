"""The page's requests, each a thin call. Pictures are asked for by number, never by path."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import FiniteFloat
from starlette.exceptions import HTTPException

from skysift.errors import InputError, SkysiftError, UsageError
from skysift.review import edits, queries, requests
from skysift.review.desk import Desk, Edition
from skysift.review.export import Format, Progress, export, export_path
from skysift.review.guard import guard
from skysift.review.run import edition_of
from skysift.review.store import Conflict
from skysift.review.tasks import Tasks
from skysift.review.trial import Trials
from skysift.vocabulary import Vocabulary

if TYPE_CHECKING:
    from skysift.pipeline.detector import Detector

_STATUS: dict[type, int] = {UsageError: 400, InputError: 404, Conflict: 409}


def _edition(request: Request, edition: str) -> Edition:
    return request.app.state.desk.named(edition)


Open = Annotated[Edition, Depends(_edition)]
api = APIRouter(prefix="/api/{edition}")


def create_app(desk: Desk, model: "str | Path | Detector") -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry={"auto_configure": False})
    app.state.desk, app.state.tasks, app.state.trials = desk, Tasks(), Trials(model)
    app.middleware("http")(guard)
    for kind in (SkysiftError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)

    @app.get("/api/run")
    def run() -> Response:
        review = desk.newest().review
        with review.current():
            return _json(queries.outline(review))

    app.include_router(api)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _json(content: Any, status: int = 200) -> Response:
    # In ASCII, which also carries a file name that is not UTF-8.
    return Response(json.dumps(content), status, media_type="application/json")


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 400)
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    return _json({"error": str(error)}, _STATUS.get(type(error), 500))


@api.get("/revision")
def revision(at: Open) -> Response:
    with at.review.current():
        stale = edition_of(at.review.run.folder) != at.review.run.edition
        return _json({"revision": at.review.revision, "stale": stale})


@api.post("/tally")
def tally(at: Open, body: requests.InView) -> Response:
    with at.review.current():
        undo = at.review.store.can_undo(body.tab)
        return _json(queries.tally(at.review, body.view) | {"undo": undo})


@api.post("/gallery")
def gallery(at: Open, body: requests.GalleryPage) -> Response:
    with at.review.current():
        return _json(queries.gallery(at.review, body.view, body.showing, body.grouped, body.after))


@api.post("/boxes")
def boxes(at: Open, body: requests.Named) -> Response:
    with at.review.current():
        return _json(at.review.look_up(body.boxes))


@api.get("/pictures/{number}")
def picture(at: Open, number: int) -> Response:
    review = at.review
    with review.current():
        found = review.describe(review.in_picture(number))
        line = review.run.sheets[review.sheet_of(number)].line
        place = {"window": review.run.pictures[number].window, "source": line["source"]}
        checked = sorted(review.checked.get(number, ()))
        return _json({**place, "time": line.get("time"), "checked": checked, "boxes": found})


@api.get("/pictures/{number}/image")
def image(at: Open, number: int) -> Response:
    at.review.sheet_of(number)
    if path := at.pixels.original(number):
        return Response(path.read_bytes(), media_type="image/jpeg")
    return Response(at.pixels.for_screen(number), media_type="image/jpeg")


@api.get("/pictures/{number}/crop")
def crop(
    at: Open, number: int, x1: FiniteFloat, y1: FiniteFloat, x2: FiniteFloat, y2: FiniteFloat
) -> Response:
    at.review.sheet_of(number)
    return Response(at.pixels.crop(number, (x1, y1, x2, y2)), media_type="image/jpeg")


@api.get("/map")
def objects(at: Open) -> Response:
    return _json(at.map())


@api.get("/sightings/{id}")
def sightings(at: Open, id: str) -> Response:
    return _json(at.sightings(id))


@api.post("/judge")
def judge(at: Open, body: requests.Judgement) -> Response:
    more: dict[str, Any] = {"label": body.label, "corners": body.corners, "whole": body.whole}
    edits.judge(at.review, body.tab, body.boxes, body.action, **more)
    return _json({})


@api.post("/add")
def add(at: Open, body: requests.Addition) -> Response:
    new = [(box.label, box.box, box.score) for box in body.boxes]
    return _json({"ids": edits.add(at.review, body.tab, body.picture, new)})


@api.post("/check")
def check(at: Open, body: requests.Check) -> Response:
    edits.check(at.review, body.tab, body.picture, body.view, body.checked)
    return _json({})


@api.post("/undo")
def undo(at: Open, body: requests.FromTab) -> Response:
    return _json(edits.undo(at.review, body.tab))


@api.post("/trial")
def trial(request: Request, at: Open, body: requests.Trial) -> Response:
    at.review.sheet_of(body.picture)
    words, state = Vocabulary.parse(body.find), request.app.state

    def work(progress: Progress) -> dict[str, Any]:
        return state.trials.run(at.review, body.picture, words, body.view, progress)

    return _json({"task": state.tasks.start("search", work)})


@api.post("/export")
def start_export(request: Request, at: Open, body: requests.Export) -> Response:
    def work(progress: Progress) -> dict[str, str]:
        done = export(at.review, at.ground, body.format, body.view, progress)
        return {"path": str(done.path.absolute()), "summary": done.summary}

    return _json({"task": request.app.state.tasks.start("export", work)})


@api.get("/tasks/{name}")
def task(request: Request, at: Open, name: str) -> Response:
    return _json(request.app.state.tasks.status(name))


@api.get("/exports/{format}")
def download(at: Open, format: Format) -> Response:
    path = export_path(at.review.run, format)
    if not path.is_file() or path.is_symlink() or path.parent.is_symlink():
        raise InputError(f"there is no exported file {path.name}")
    return FileResponse(path, filename=path.name)
