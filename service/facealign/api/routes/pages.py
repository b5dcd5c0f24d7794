"""The pages at `/` and `/docs`. Their links are relative, so a proxy may add a path prefix."""

from pathlib import Path

from fastapi import APIRouter
from starlette.responses import HTMLResponse

STATIC = Path(__file__).parents[1] / "static"

router = APIRouter(include_in_schema=False)

# A report is shown in a frame, which inherits this, and it has its styles and pictures inline.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' blob: data:; "
    "base-uri 'none'; frame-ancestors 'none'"
)


@router.get("/")
def page() -> HTMLResponse:
    html = (STATIC / "index.html").read_bytes()
    return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY})


@router.get("/docs")
def docs() -> HTMLResponse:
    return HTMLResponse((STATIC / "docs.html").read_bytes())
