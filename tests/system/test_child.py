"""What a script says is told from whatever else its process prints."""

import os
import sys

from abicheck.system import child, process


def test_a_script_answers_among_other_output(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "print('a banner with no line break', end='')\n"
        "print('abicheck-says', ascii({'step': 1, 'given': sys.argv[1:]}))\n"
        "print('abicheck-says', ascii({'step': 2}))\n"
        "print(\"abicheck-says {'step': 3, 'cut sh\")\n"
    )
    given = ["\u00e9\n", "abicheck-says {}"]
    said = process.run(child.command(sys.executable, str(script), *given), timeout=60).stdout
    assert child.messages(said) == [{"step": 1, "given": given}, {"step": 2}]
    assert child.answer(said) == {"step": 2, "given": given}


def test_a_program_in_the_current_folder_is_found_only_where_that_is_named(tmp_path, monkeypatch):
    name = "tool.exe" if sys.platform == "win32" else "tool"
    (tmp_path / name).touch(0o755)
    monkeypatch.chdir(tmp_path)
    assert process.which("tool", os.pathsep.join(["", str(tmp_path / "absent")])) is None
    assert process.which("tool", os.curdir)
    assert process.which(str(tmp_path / "tool"), "")
