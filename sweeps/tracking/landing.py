"""MLflow's server, made to open on a study's runs and not on GenAI tracing."""

import json
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse

from sweeps.tracking.client import server_app
from sweeps.tracking.database import experiments_by_recency
from sweeps.tracking.ui import DATABASE_VARIABLE

SHOWN_METRICS = (
    "target_accuracy_mean",
    "target_accuracy_sd",
    "source_accuracy_mean",
    "target_macro_accuracy_mean",
    "all_macro_accuracy_mean",
    "target_accuracy",
    "validation_score",
    "kept_validation_accuracy",
)
WIDTHS = {"attributes.`Run Name`": 420} | {f"metrics.`{name}`": 170 for name in SHOWN_METRICS}
WIDTHS |= {"tags.`revision`": 80, "tags.`winner`": 80}
FIRST_VIEW = {
    "selectedColumns": list(WIDTHS)[1:],
    "columnOrder": list(WIDTHS),
    "columnWidths": WIDTHS,
    "searchFilter": "tags.level = 'cell'",
}
# MLflow keeps these choices in the browser. They are only defaults here: a user's own choice stands.
SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
const experiments = %s;
for (const experiment of experiments) {
  localStorage[`MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`] ??= JSON.stringify(%s);
}
if (experiments.length && !location.hash) location.replace(`#/experiments/${experiments[0]}/runs`);
</script>"""


def create_app() -> Any:
    """The `mlflow.app` entry point."""
    database = Path(os.environ[DATABASE_VARIABLE])

    async def with_script(request: Request, call_next: Callable[[Request], Awaitable[Any]]) -> Any:
        response = await call_next(request)
        if request.url.path != "/" or response.status_code != 200:
            return response
        page = b"".join([chunk async for chunk in response.body_iterator])
        script = (SCRIPT % (json.dumps(experiments_by_recency(database)), json.dumps(FIRST_VIEW))).encode()
        kept = {name: value for name, value in response.headers.items() if name.startswith(("x-", "content-security"))}
        return HTMLResponse(page.replace(b"<head>", b"<head>" + script, 1), headers=kept)

    return BaseHTTPMiddleware(server_app(), with_script)
