from tests.core.config.conftest import folder

__all__ = ["folder"]
