"""What must not be imported merely to see whether it works."""

# Wheels ship these by mistake, and importing one may run a script.
NOT_FOR_USERS = frozenset(
    {"benchmarks", "conftest", "doc", "docs", "examples", "scripts", "setup", "test", "tests"}
)
# Inside a package, a module of one of these names is a program or a tool of its developers.
PROGRAMS = frozenset(
    {
        *("app", "apps", "benchmark", "bin", "build", "cli", "commands", "demo", "demos"),
        *("distutils", "download", "example", "gui", "install", "launch", "main", "manage"),
        *("run", "server", "testing", "train", "wsgi"),
    }
)
# A line that is not indented, and that only a program would have.
RUNS_A_PROGRAM = (
    r"(?m)^(?:\w[\w., ]*= *)?(?:[\w.]+(?:\(.*\))?\.)?(?:"
    r"main|cli|run|exit|input|parse_args|parse_known_args|Fire|"
    r"system|call|check_call|Popen|rmtree|remove|unlink|rename|move|"
    r"urlretrieve|download|train|fit|save|launch|serve|serve_forever|mainloop|exec_"
    r")\(|^[^\s#].*sys\.argv|^(?:while |with open\(.*[\"'][wa]b?[\"'])"
)
