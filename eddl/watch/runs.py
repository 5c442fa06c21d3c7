"""The runs that one page shows: those that were named, and the newest in a folder of runs."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, Self

from eddl.comparison.labels import labels
from eddl.comparison.runs import data_name, settings_of
from eddl.errors import explain
from eddl.record.folder import RunFolder
from eddl.watch.view import View

MOST_RUNS = 10  # as many as the page has colours


class Runs:
    """A view of each run. They are looked for anew at each request, since more may start."""

    def __init__(self, folders: Sequence[Path], data_path: str | None = None) -> None:
        self.title = ", ".join(map(str, folders))
        self._folders, self._data_path = folders, data_path
        self._views: dict[str, View] = {}
        self._hidden = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for view in self._views.values():
            view.close()

    def state(
        self, until: float = 1.0, with_samples: bool = True, chosen: str = ""
    ) -> dict[str, Any]:
        """Of the chosen run or else the first, with an outline of each if there are several."""
        views = self._current()
        shown = views.get(chosen) or next(iter(views.values()))
        if len(views) == 1:
            return shown.state(until, with_samples)
        outlines = [_or_failure(view, view.outline) for view in views.values()]
        configs = {view.title: view.config for view in views.values() if view.config}
        every = [
            settings_of(each) | {"data": data_name(each), "seed": str(each.seed)}
            for each in configs.values()
        ]
        names = dict(zip(configs, labels(every), strict=True))
        return _or_failure(shown, lambda: shown.state(until, with_samples)) | {
            "runs": [each | {"label": names.get(each["title"], "")} for each in outlines],
            "hidden_runs": self._hidden,
        }

    def _current(self) -> dict[str, View]:
        found = [run for path in self._folders for run in RunFolder.all_in(path) or [path]]
        found = list(dict.fromkeys(found))
        newest = set(sorted(found, key=_written_at)[-MOST_RUNS:])
        with self._lock:
            known, self._hidden = self._views, len(found) - len(newest)
            self._views = {
                str(path): known.get(str(path)) or View(path, self._data_path)
                for path in found
                if path in newest
            }
            for title in known.keys() - self._views.keys():
                known[title].close()
            return dict(self._views)


def _or_failure(view: View, read: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """One damaged folder must not cost the page of the others."""
    try:
        return read()
    except Exception as error:
        message = str(explain(error, option="--traceback"))
        return {"title": view.title, "status": "unreadable", "error": message}


def _written_at(folder: Path) -> float:
    with suppress(OSError):
        return RunFolder(folder).summary.stat().st_mtime
    return inf  # it has yet to start
