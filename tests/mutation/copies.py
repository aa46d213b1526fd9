"""A temporary copy of the source and its tests, and pytest run on it in a forked process."""

import gc
import importlib
import os
import pickle
import shutil
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
# Loaded once, since importing them takes longer than most tests do.
LIBRARIES = (
    *("docker", "httpx", "numpy", "psycopg", "pyarrow.parquet", "pydantic.main", "regex"),
    *("rich.table", "scipy.special", "sqlalchemy", "typer.testing", "yaml"),
)


@contextmanager
def copied():
    """Yields the copy's root. In processes forked meanwhile, `evalledger` is the copy."""
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    with TemporaryDirectory(prefix="mutation-") as folder:
        root, ignore = Path(folder).resolve(), shutil.ignore_patterns("__pycache__")
        for marker in CHECKOUT.glob("*/py.typed"):
            shutil.copytree(marker.parent, root / "evalledger" / marker.parent.name, ignore=ignore)
        shutil.copytree(CHECKOUT / "tests", root / "tests", ignore=ignore)
        shutil.copy(CHECKOUT / "pyproject.toml", root)
        sys.path.insert(0, str(root))
        os.environ["PYTHONPATH"] = str(root)
        yield root


@contextmanager
def rewritten(texts):
    """Gives each path its new text for a while."""
    before = {path: path.read_text() for path in texts}
    try:
        _write(texts)
        yield
    finally:
        _write(before)


def _write(texts):
    for path, text in texts.items():
        path.write_text(text)
        # Bytecode passes for current if the size and the second are the same.
        Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)


def forked(function, *arguments, seconds=0):
    """The function's result, or None if its process was killed, as when it runs out of time."""
    sys.stdout.flush()
    with TemporaryFile() as result:
        if not (child := os.fork()):
            try:
                signal.alarm(seconds)
                pickle.dump(function(*arguments), result)
                result.flush()
                os._exit(0)
            except Exception:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) > 0:
            raise RuntimeError("A forked process failed outside any test.")
        result.seek(0)
        return pickle.loads(data) if (data := result.read()) else None


def run_pytest(root, arguments, plugin):
    """Call this only in a forked process: it imports the copy."""
    os.chdir(root)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    options = ["-p", "no:cacheprovider", "-W", "ignore::pytest.PytestUnknownMarkWarning"]
    status = pytest.main([*arguments, *options, f"--basetemp={root / 'tmp'}"], [plugin])
    for name, module in list(sys.modules.items()):
        if name.startswith("evalledger.") and not Path(module.__file__).is_relative_to(root):
            raise RuntimeError(f"{name} was imported from {module.__file__}, not from the copy")
    return status
