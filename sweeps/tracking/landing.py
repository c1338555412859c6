"""MLflow's server, made to open on a study's runs and not on GenAI tracing."""

import json
import os
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse

from sweeps.tracking.client import server_app
from sweeps.tracking.ui import EXPERIMENT_VARIABLE

SHOWN_METRICS = (
    "target_accuracy_mean",
    "target_accuracy_sd",
    "source_accuracy_mean",
    "target_accuracy",
    "target_macro_accuracy_mean",
    "all_macro_accuracy_mean",
)
WIDTHS = {"attributes.`Run Name`": 380} | {f"metrics.`{name}`": 170 for name in SHOWN_METRICS}
FIRST_VIEW = {"selectedColumns": list(WIDTHS)[1:], "columnOrder": list(WIDTHS), "columnWidths": WIDTHS}
# MLflow keeps these choices in the browser. They are only defaults here: a user's own choice stands.
SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
const experiment = %s;
if (experiment) {
  localStorage[`MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`] ??= JSON.stringify(%s);
  if (!location.hash) location.replace(`#/experiments/${experiment}/runs`);
}
</script>"""


def create_app() -> Any:
    """The `mlflow.app` entry point."""
    script = (SCRIPT % (json.dumps(os.environ.get(EXPERIMENT_VARIABLE)), json.dumps(FIRST_VIEW))).encode()

    async def with_script(request: Request, call_next: Callable[[Request], Awaitable[Any]]) -> Any:
        response = await call_next(request)
        if request.url.path != "/" or response.status_code != 200:
            return response
        page = b"".join([chunk async for chunk in response.body_iterator])
        kept = {name: value for name, value in response.headers.items() if name.startswith(("x-", "content-security"))}
        return HTMLResponse(page.replace(b"<head>", b"<head>" + script, 1), headers=kept)

    return BaseHTTPMiddleware(server_app(), with_script)
