import pytest

from abicheck.logs import command, source


@pytest.fixture
def explain(tmp_path):
    """The findings for a log, given as text or as the bytes of its file."""

    def findings(log):
        path = tmp_path / "log"
        path.write_bytes(log if isinstance(log, bytes) else log.encode())
        return command.explain(source.blocks(str(path))).findings

    return findings
