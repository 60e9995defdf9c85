from support.diagnosing import *  # noqa: F403
