from tests.commands import run  # noqa: F401
