"""Put on PYTHONPATH by `abicheck run`: installs the hook, then runs any other sitecustomize.

Every Python that a job starts reads this file, so it keeps to syntax that Python 2.7 accepts.
"""

import os
import sys


def _install(here):
    # type: (str) -> None
    # Python has loaded these two. importlib.util would import modules that the job may shadow.
    from _frozen_importlib import module_from_spec
    from _frozen_importlib_external import spec_from_file_location

    # Under its real name, so a job that imports abicheck itself shares this copy.
    source = os.path.join(os.path.dirname(here), "__init__.py")
    spec = spec_from_file_location("abicheck.hook", source)
    if spec and spec.loader:
        hook = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(hook)
        hook.start_under_run()


def _leave_the_path(here):
    # type: (str) -> None
    """Make sys.path what it would be without this folder. See SITE_FOR_EMPTY_ENTRY."""
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    path = [entry for entry in sys.path if os.path.normpath(entry) != here]
    if here in sys.path and os.path.join(here, os.curdir) in given and len(given) > 1:
        try:
            current = os.getcwd()
        except OSError:
            current = ""
        place = sys.path.index(here)
        if current not in path[:place]:
            path[place:] = [current] + [entry for entry in path[place:] if entry != current]
    sys.path[:] = path


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    _leave_the_path(here)
    is_off = os.environ.get("ABICHECK", os.environ.get("PYTHON_ABICHECK_MODE")) == "off"
    try:
        if is_off:
            os.environ["PYTHON_ABICHECK_MODE"] = "off"
        elif sys.hexversion >= 0x03080000:
            _install(here)
    except Exception as error:  # noqa: BLE001 - no fault of ours may stop the job
        sys.stderr.write("abicheck: the hook could not be installed (" + repr(error) + ")\n")
    if __name__ == "sitecustomize":  # Otherwise launch.py runs this file, after any other.
        # Python 2 empties a module that nothing refers to, so a reference is kept.
        _ours = sys.modules.pop("sitecustomize")
        __import__("sitecustomize")  # Where there is none, Python ignores the ImportError.


_start()
