"""abicheck itself under Windows CPython: shells, child processes, and the embedded Python."""

import json
import shutil
from pathlib import Path

import pytest

from abicheck.system import shell

WORDS = ["", "a b", "C:\\a b\\", "x&y|z", "torch>=2", "(1)^", "%PATH%", "50% b", "it's", "a,b;c"]
SAY_IF_HOOKED = "import sys; print('abicheck.hook' in sys.modules, __name__, sys.argv[1:])"


def inside(wine, code):
    """What this code prints, with abicheck's modules at hand."""
    imports = "from abicheck.system import process, shell; import sys\n"
    result = wine.python("-c", imports + code, env={"PYTHONPATH": wine.checkout})
    assert result.status == 0, result.stderr
    return result.stdout.strip()


def pasted(wine, *lines):
    # Not a batch file, where % means something else; and from a pipe Wine reads one line only.
    typed = Path.home() / "typed.txt"
    typed.write_text("\r\n".join([*lines, "exit", ""]))
    result = wine.run("cmd", "/c", "cmd /q < typed.txt", cwd=typed.parent)
    assert "<<" in result.stdout, result
    return result.stdout.rpartition("<<")[2].partition(">>")[0]


@pytest.fixture
def show(wine, tmp_path):
    """The start of a command that prints its arguments and the variable V."""
    script = tmp_path / "show it.py"
    script.write_text(
        "import json, os, sys; print('<<', json.dumps([sys.argv[1:], os.getenv('V')]), '>>')"
    )
    return wine.path(wine.executable), wine.path(script)


@pytest.mark.slow
def test_words_survive_cmd(wine, show):
    with shell.writing_for("cmd"):
        line = shell.command(*show, *WORDS)
    assert json.loads(pasted(wine, line))[0] == WORDS


@pytest.mark.slow
def test_variables_survive_cmd(wine, show):
    value, odd = "C:\\Program Files (x86)\\a&b", "50% (b)"
    with shell.writing_for("cmd"):
        lines = [shell.export("V", "old"), shell.prepend("V", value), shell.command(*show)]
        unset = [lines[0], shell.export("V", ""), lines[2]]
        escaped = [shell.export("V", odd), lines[2]]
    assert json.loads(pasted(wine, *lines))[1] == value + ";old"
    assert json.loads(pasted(wine, *unset))[1] is None
    assert json.loads(pasted(wine, *escaped))[1] == odd


def test_powershell_spelling():
    with shell.writing_for("powershell"):
        line = shell.command("C:\\a b\\python.exe", "-m", "it's", "$x", "1.10", "-Da.b=c", "a==1")
        assert line == r"& 'C:\a b\python.exe' -m 'it''s' '$x' '1.10' '-Da.b=c' a==1"
        assert shell.export("V", "") == "$env:V = $null"
        assert shell.prepend("PATH", "C:\\a") == r"$env:PATH = 'C:\a;' + $env:PATH"
    assert shell.dialect() == "posix"


@pytest.mark.slow
@pytest.mark.parametrize(("parent", "dialect"), [("pwsh", "powershell"), ("other", "cmd")])
def test_the_parent_shell_decides(wine, tmp_path, parent, dialect):
    stand_in = shutil.copy(wine.system32 / "cmd.exe", tmp_path / f"{parent}.exe")
    (tmp_path / "ask.py").write_text("from abicheck.system import shell; print(shell.dialect())")
    command = ("/c", wine.executable, tmp_path / "ask.py")
    result = wine.run(stand_in, *command, env={"PYTHONPATH": wine.checkout})
    assert result.stdout.strip() == dialect


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "timeout", "ending"),
    [
        ("raise SystemExit(-0x3FFFFFFB)", 60, "crashed with an access violation (0xC0000005)"),
        ("raise SystemExit(-0x3FFFFFE3)", 60, "was killed by SIGILL"),
        ("import time; time.sleep(600)", 0.5, "did not finish in time"),
    ],
)
def test_how_a_child_ended(wine, code, timeout, ending):
    call = f"process.run([sys.executable, '-c', {code!r}], timeout={timeout})"
    assert inside(wine, f"print({call}.ending)") == ending


@pytest.mark.slow
def test_run_hooks_python_and_exits_as_it_did(wine):
    result = wine.abicheck("run", "--", wine.executable, "-c", SAY_IF_HOOKED + "; sys.exit(7)")
    assert (result.status, result.stdout, result.stderr) == (7, "True __main__ []\n", "")


@pytest.mark.slow
def test_run_exits_with_127_for_a_missing_command(wine):
    assert wine.abicheck("run", "--", "absent").status == 127


@pytest.fixture(scope="module")
def embedded(wine, tmp_path_factory):
    """Laid out as python.org's embeddable package is, with abicheck's folder in its ._pth."""
    folder = tmp_path_factory.mktemp("python_embeded")
    for name in ("python.exe", "python3.dll", "python311.dll", "zlib.dll", "Library"):
        (folder / name).symlink_to(wine.home / name)
    (folder / "python.exe").unlink()
    shutil.copy(wine.executable, folder)
    for library in (wine.home / "Library" / "bin").glob("*.dll"):
        if not (folder / library.name).exists():
            (folder / library.name).symlink_to(library)
    path = [wine.path(wine.home / name) for name in ("Lib", "DLLs", "Lib/site-packages")]
    (folder / "python311._pth").write_text("\n".join([*path, wine.checkout, ".", "import site"]))
    return folder / "python.exe"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["script", "-c", "-m"])
def test_run_hooks_an_embedded_python(wine, embedded, form):
    script = embedded.with_name("job.py")
    script.write_text(SAY_IF_HOOKED)
    program = {"script": [script], "-c": ["-c", SAY_IF_HOOKED], "-m": ["-m", "job"]}[form]
    result = wine.abicheck("run", "--", embedded, "-s", "-X", "utf8", *program, "-x", "a b")
    assert result.stdout == "True __main__ ['-x', 'a b']\n", result.stderr
    assert "the Pythons that it starts are not" in result.stderr
    assert "hooked nothing" not in result.stderr


@pytest.mark.slow
def test_run_says_when_it_hooked_nothing(wine, embedded, tmp_path):
    (tmp_path / "start.bat").write_text(f'@"{wine.path(embedded)}" -c "{SAY_IF_HOOKED}"\r\n')
    result = wine.abicheck("run", "--", tmp_path / "start.bat")
    assert result.stdout.startswith("False")
    assert "hooked nothing" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("where", ["in", "beside"])
def test_scan_with_an_embedded_python(wine, embedded, where):
    module = wine.home / "DLLs" / "_queue.pyd"
    if where == "in":
        result = wine.run(embedded, "-m", "abicheck", "scan", module, "--format", "json")
    else:
        result = wine.scan(module, "--python", embedded.parent)
    assert result.report["runtime"]["executable"] == wine.path(embedded)
    assert (result.status, result.binary()["status"]) == (0, "ok")


@pytest.mark.slow
def test_output_that_is_not_utf8(wine, tmp_path):
    broken = tmp_path / "模型.pyd"
    broken.write_bytes(b"MZ")
    result = wine.abicheck("scan", broken, env={"PYTHONIOENCODING": "cp437"})
    assert result.status == 1
    assert result.stdout.isascii()
    assert r"\u6a21\u578b.pyd" in result.stdout
    as_json = wine.scan(broken, env={"PYTHONIOENCODING": "cp437"})
    assert as_json.binary()["path"] == wine.path(broken)


@pytest.mark.slow
def test_the_driver_is_looked_for_in_system32(wine, tmp_path):
    (tmp_path / "System32").mkdir()
    (tmp_path / "System32" / "nvcuda.dll").touch()
    code = f"""
import dataclasses
from abicheck.sources.live import gpus, read
runtime = read.read_runtime()
assert "SYSTEMROOT" in runtime.environment
runtime = dataclasses.replace(runtime, environment={{"SYSTEMROOT": {wine.path(tmp_path)!r}}})
print(gpus.with_this_machines(runtime).libcuda)
"""
    assert inside(wine, code) == wine.path(tmp_path / "System32" / "nvcuda.dll")
