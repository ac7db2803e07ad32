"""The read-only JSON API and the page."""

import threading
from collections.abc import Callable, Hashable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel

from rainahead.alerts.target import station_number
from rainahead.data.observations import notes_of, step_of
from rainahead.data.points import cell_at
from rainahead.data.request import MOST_STEPS
from rainahead.formats.writers.contents import chances_of
from rainahead.live.feed import Feed, View
from rainahead.live.folder import MESSAGES_IN_FEED
from rainahead.live.guard import Guard
from rainahead.live.messages import Message, as_cap
from rainahead.live.pictures import Backdrop, backdrop_of, frame_png
from rainahead.live.places import Place, place_in
from rainahead.live.status import Status, iso, status_of
from rainahead.live.watcher import Watcher
from rainahead.report.summary import wettest_first
from rainahead.runtime.errors import RainaheadError

PAGE = Path(__file__).parent / "page"
_MOST_ANSWERS = 500
T = TypeVar("T")


class Latest(BaseModel):
    name: str
    kind: Literal["grid", "station"]
    issued: str
    model: str
    is_stale: bool
    step_minutes: float
    first_step: int
    """The oldest observed frame, in steps from the issue time."""
    last_step: int
    thresholds: list[float]
    """In mm/h, of the probability maps."""
    stations: list[str]
    notes: list[str]


class _AnswerCache:
    """Answers that are made once for each forecast, however many ask, and go with it."""

    def __init__(self) -> None:
        self._answers: WeakKeyDictionary[View, dict[Hashable, Any]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def __call__(self, view: View, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            answers = self._answers.setdefault(view, {})
            if key not in answers:
                if len(answers) >= _MOST_ANSWERS:
                    answers.clear()
                answers[key] = make()
            return answers[key]


def make_app(watcher: Watcher, *, token: str | None = None) -> Guard:
    # FastAPI's own pages of docs load scripts from other hosts.
    app = FastAPI(title="Rainahead", version=version("rainahead"), docs_url=None, redoc_url=None)
    app.add_middleware(GZipMiddleware, minimum_size=20_000, compresslevel=3)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.exception_handler(RainaheadError)
    def refuse(request: Request, error: RainaheadError) -> Response:
        return JSONResponse({"detail": str(error)}, 404)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(PAGE / "index.html")

    _add_status(app, watcher)
    _add_forecasts(app, watcher)
    return Guard(app, token)


def _add_status(app: FastAPI, watcher: Watcher) -> None:
    @app.get("/api/status")
    def status() -> Status:
        """The age of the data, the state of each rule, and recent skill."""
        return status_of(watcher)

    @app.get("/api/alerts")
    def alerts(limit: Annotated[int, Query(ge=1, le=1000)] = MESSAGES_IN_FEED) -> list[Message]:
        """Newest first."""
        return watcher.folder.messages(limit)

    @app.get("/alerts/feed.atom", response_class=Response)
    def atom() -> Response:
        return Response(watcher.folder.atom(watcher.now()), media_type="application/atom+xml")

    @app.get("/alerts/{identifier}.xml", response_class=Response)
    def cap(identifier: str) -> Response:
        if not (body := watcher.state.value("SELECT body FROM messages WHERE identifier = ?", identifier)):
            raise HTTPException(404, "There is no such alert.")
        return Response(as_cap(Message.model_validate_json(body)), media_type="application/xml")

    @app.get(
        "/healthz",
        responses={503: {"description": "Data or forecasts are out of date, or cannot be written."}},
    )
    def health(response: Response) -> dict[str, bool]:
        is_healthy = status_of(watcher).is_healthy
        response.status_code = 200 if is_healthy else 503
        return {"is_healthy": is_healthy}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(_Metrics(watcher)), media_type=CONTENT_TYPE_LATEST)


def _add_forecasts(app: FastAPI, watcher: Watcher) -> None:
    cached = _AnswerCache()

    def find(name: str, *, needs_grid: bool = False) -> tuple[Feed, View, bool]:
        if (feed := watcher.feeds.get(name)) is None or (view := feed.view) is None:
            raise HTTPException(404, "There is no forecast of that name yet. /api/status lists them.")
        if needs_grid and not feed.is_grid:
            raise HTTPException(404, "That forecast is for stations, and has no map.")
        return feed, view, watcher.now() - view.issued > feed.max_age

    @app.get("/api/forecasts/{name}")
    def latest(name: str) -> Latest:
        """What the newest forecast holds."""
        feed, view, is_stale = find(name)
        return cached(view, ("latest", is_stale), lambda: _latest(feed, view, is_stale))

    @app.get("/api/forecasts/{name}/place")
    def place(
        name: str,
        latitude: Annotated[float | None, Query(ge=-90, le=90)] = None,
        longitude: Annotated[float | None, Query(ge=-180, le=360)] = None,
        row: Annotated[int | None, Query(ge=0)] = None,
        column: Annotated[int | None, Query(ge=0)] = None,
        station: str | None = None,
    ) -> Place:
        """The rain at a latitude and longitude, a row and column, or a station."""
        feed, view, is_stale = find(name)
        record = view.record
        if feed.is_grid:
            if latitude is not None and longitude is not None:
                point = (latitude, longitude)
                row, column = cached(view, ("cell", point), lambda: cell_at(record, point))
            if row is None or column is None or row >= record.sizes["y"] or column >= record.sizes["x"]:
                raise HTTPException(422, "Give latitude and longitude, or a row and a column of the grid.")
            where = {"y": row, "x": column}
        elif station or record.sizes["station"] > 1:
            where = {"station": station_number(record, station or "")}
        else:
            where = {"station": 0}
        key, wording = ("place", is_stale, *where.values()), watcher.alerter.wording
        return cached(view, key, lambda: place_in(view, where, wording, is_stale=is_stale))

    @app.get("/api/forecasts/{name}/map.png", response_class=Response)
    def picture(
        name: str,
        step: Annotated[int, Query(ge=-MOST_STEPS, le=MOST_STEPS)] = 0,
        threshold: Annotated[float | None, Query(gt=0)] = None,
        issued: str | None = None,
    ) -> Response:
        """Observed rain up to step 0, and then the best map, or the chance of `threshold` mm/h.

        With `issued`, a browser may keep the picture.
        """
        _, view, _ = find(name, needs_grid=True)
        png = cached(view, ("map", step, threshold), lambda: frame_png(view, step, threshold))
        headers = {"Cache-Control": "private, max-age=600"} if issued == iso(view.issued) else {}
        return Response(png, media_type="image/png", headers=headers)

    @app.get("/api/forecasts/{name}/backdrop")
    def backdrop(name: str) -> Backdrop:
        """Coasts, borders, the rules' places and the colour scales."""
        feed, view, _ = find(name, needs_grid=True)
        stations = [other.view.record for other in watcher.feeds.values() if other.view and not other.is_grid]
        return cached(
            view,
            ("backdrop", len(stations)),
            lambda: backdrop_of(view.record, list(feed.targets.values()), stations),
        )


def _latest(feed: Feed, view: View, is_stale: bool) -> Latest:
    step, forecast = step_of(view.record), view.forecast
    stations: Any = [] if feed.is_grid else forecast["station"].values[wettest_first(forecast, 1000)]
    return Latest(
        name=feed.name,
        kind=feed.reader.kind,
        issued=iso(view.issued),
        model=forecast.attrs["model"],
        is_stale=is_stale,
        step_minutes=step.total_seconds() / 60,
        first_step=(view.record.indexes["time"][0] - view.issued) // step if feed.is_grid else 0,
        last_step=forecast.sizes["time"],
        thresholds=list(chances_of(forecast, "rain")),
        stations=list(map(str, stations)),
        notes=notes_of(forecast),
    )


class _Metrics(Collector):
    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher

    def collect(self) -> Iterator[Metric]:
        status, rows = status_of(self.watcher), self.watcher.state.rows
        yield _gauge("healthy", "1 if all is fresh and can be written", [], [(status.is_healthy,)])
        for name, meaning, field in (
            ("data_age_seconds", "Age of the newest stamp", "age_seconds"),
            ("source_stale", "1 if older than max_age", "is_stale"),
            ("unreadable_files", "Files passed over", "unreadable_files"),
        ):
            yield _gauge(
                name, meaning, ["source"], [(own.name, getattr(own, field)) for own in status.sources]
            )
        active = [(rule.name, rule.state == "alert") for rule in status.rules]
        yield _gauge("alert_active", "1 while an alert stands", ["rule"], active)
        chances = [(rule.name, rule.probability) for rule in status.rules]
        yield _gauge("alert_probability", "Absent while unknown", ["rule"], chances)
        skill = [(feed.name, f"{own.lead_minutes:g}", own.csi) for feed in status.feeds for own in feed.skill]
        yield _gauge("csi", "Of recent forecasts", ["feed", "lead_minutes"], skill)
        outcomes = rows("SELECT outcome, count(*) FROM deliveries GROUP BY 1")
        yield _gauge("deliveries", "By outcome", ["outcome"], outcomes)
        counter = CounterMetricFamily("rainahead_forecasts", "Stamps that were forecast", labels=["feed"])
        yield _filled(counter, rows("SELECT feed, count(*) FROM forecasts GROUP BY feed"))


def _gauge(name: str, meaning: str, labels: list[str], samples: list[Any]) -> Metric:
    return _filled(GaugeMetricFamily(f"rainahead_{name}", meaning, labels=labels), samples)


def _filled(metric: GaugeMetricFamily | CounterMetricFamily, samples: list[Any]) -> Metric:
    for *labels, value in samples:
        if value is not None:
            metric.add_metric(labels, float(value))
    return metric
