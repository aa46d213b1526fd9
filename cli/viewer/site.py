"""The routes, and what every response has in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from evalledger.cli.html.environment import environment
from evalledger.cli.viewer import (
    audit,
    compare,
    compared_items,
    drift,
    episodes,
    folding,
    following,
    lists,
    runs,
    scores,
    search,
)
from evalledger.cli.viewer.access import RequireToken
from evalledger.cli.viewer.request import NotFound, Page, PageRequest
from evalledger.cli.viewer.score_groups import score_groups
from evalledger.cli.viewer.source import Source
from evalledger.cli.viewer.status import Status
from evalledger.cli.viewer.subsets import without
from evalledger.ledger.errors import BadInput, CheckFailed, EvalledgerError, Withheld
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.read_model.model import ReadModel, open_read_model

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    # Text that is erased must not stay in a browser's cache.
    "Cache-Control": "no-store",
}
# A view gives a page, or the address of one.
View = Callable[..., Page | str]
_VIEWS: dict[str, View] = {
    "/": lists.home,
    "/tables": lists.index,
    "/tables/drift": drift.drift_page,
    **{f"/tables/{name}": partial(scores.scores_page, name=name) for name in scores.NAMES},
    "/tables/{name}": lists.table,
    "/audit": audit.audit_page,
    "/search": search.search,
    "/compare": compare.compare,
    "/compare/item": compared_items.item_page,
    "/changes": compare.changes,
    "/changes/{id}": compare.changed,
    "/runs/{id}": runs.run_page,
    "/runs/{id}/episode": episodes.find,
    "/runs/{id}/{number:int}": episodes.episode_page,
    "/runs/{id}/{number:int}/next": partial(following.step, backwards=False),
    "/runs/{id}/{number:int}/previous": partial(following.step, backwards=True),
    "/events/{position:int}": episodes.event_page,
}
# The only pages of a record that fails verification. They show what is wrong with it.
_ABOUT_FAULTS = audit.audit_page, episodes.event_page
_ASSETS = {
    "/style.css": ("style.css", "text/css"),
    "/viewer.css": ("viewer/viewer.css", "text/css"),
    "/live.js": ("viewer/live.js", "text/javascript"),
    "/icon.svg": ("viewer/icon.svg", "image/svg+xml"),
}


def _require_single(params: Sequence[tuple[str, str]]) -> None:
    """Only the last would count, and the page would pass for one of them all."""
    for name, times in Counter(name for name, value in params if value).items():
        if times > 1:
            raise BadInput(f"The address gives {name!r} {times} times. Keep one.")


def _cache(snapshot: Snapshot, status: Status) -> AbstractContextManager[ReadModel | None]:
    """The read model may hold rows from a time when the ledger was edited, which nothing checks."""
    return nullcontext() if status.sound else open_read_model(snapshot)


def site(source: Source, token: str) -> Starlette:
    """Makes the viewer's web application."""
    pages = environment()
    pages.tests["long"] = folding.is_long_text
    pages.globals.update(score_groups=score_groups, without=without)
    # Compiled now, so that no first page waits for it.
    for template in pages.list_templates(filter_func=lambda name: name.startswith("viewer/")):
        pages.get_template(template)

    def render(page: Page, request: PageRequest | None, code: int = 200) -> Response:
        name = request and Path(request.present.database.name.partition("?")[0]).name
        status = request.status if request else source.status()[1]
        template = pages.get_template(f"viewer/{page.template}.html")
        shared = {"title": page.title, "request": request, "ledger": name, "verification": status}
        return Response(template.render(page.values, **shared), code, HEADERS, "text/html")

    def problem(message: str, status: int, request: PageRequest | None = None) -> Response:
        title = {404: "Not found", 500: "This could not be read"}.get(
            status, "This cannot be shown"
        )
        return render(Page("error", title, {"message": message}), request, status)

    def page(view: View) -> Callable[[Request], Response]:
        def respond(http: Request) -> Response:
            with source.open() as (snapshot, memo, status), _cache(snapshot, status) as model:
                asked = http.url.path, http.query_params
                request = PageRequest(snapshot, memo, *asked, model, status)
                if status.state == "failed" and view not in _ABOUT_FAULTS:
                    return render(Page("failed", "No figure is shown", {}), request, 409)
                try:
                    _require_single(http.query_params.multi_items())
                    found = view(request, **http.path_params)
                except BadInput as error:
                    return problem(str(error), 404 if isinstance(error, NotFound) else 400, request)
                except Withheld as error:
                    return problem(str(error), 400, request)
                except CheckFailed as error:
                    # Damage that the line above the page already reports is no fault of the server.
                    return problem(str(error), 409 if status.state == "failed" else 500, request)
                if isinstance(found, str):
                    return Response(None, 303, HEADERS | {"Location": found})
                return render(found, request)

        return respond

    def asset(name: str, kind: str) -> Callable[[Request], Response]:
        text = pages.get_template(name).render()
        return lambda _: Response(text, 200, HEADERS, kind)

    def progress(_: Request) -> Response:
        size, status = source.status()
        return JSONResponse({"size": size, "state": status.state, "tag": status.tag}, 200, HEADERS)

    def refused(_: Request, error: Any) -> Response:
        message = "The viewer only reads." if error.status_code == 405 else "There is no such page."
        response = problem(message, error.status_code)
        response.headers.update(error.headers or {})
        return response

    return Starlette(
        routes=[
            *(Route(path, page(view)) for path, view in _VIEWS.items()),
            *(Route(path, asset(*file)) for path, file in _ASSETS.items()),
            Route("/status", progress),
        ],
        middleware=[
            # Another site can point a name of its own at 127.0.0.1, but cannot change this header.
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(RequireToken, token, HEADERS),
        ],
        exception_handlers={
            HTTPException: refused,
            EvalledgerError: lambda _, error: problem(str(error), 500),
            Exception: lambda *_: problem(
                "A fault in evalledger. Its terminal has the cause.", 500
            ),
        },
    )
