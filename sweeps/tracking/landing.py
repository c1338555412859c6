"""MLflow's server, made to open on a study's runs and not on GenAI tracing."""

import json
import os
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse

from sweeps.tracking.client import server_app
from sweeps.tracking.ui import FIRST_PAGE_VARIABLE

# MLflow keeps these choices in the browser. They are only defaults here: a user's own choice stands.
SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
if (!location.hash) location.replace(%s);
</script>"""


def create_app() -> Any:
    """The `mlflow.app` entry point."""
    script = (SCRIPT % json.dumps(os.environ.get(FIRST_PAGE_VARIABLE, "#/experiments"))).encode()

    async def with_script(request: Request, call_next: Callable[[Request], Awaitable[Any]]) -> Any:
        response = await call_next(request)
        if request.url.path != "/" or response.status_code != 200:
            return response
        page = b"".join([chunk async for chunk in response.body_iterator])
        kept = {name: value for name, value in response.headers.items() if name.startswith(("x-", "content-security"))}
        return HTMLResponse(page.replace(b"<head>", b"<head>" + script, 1), headers=kept)

    return BaseHTTPMiddleware(server_app(), with_script)
