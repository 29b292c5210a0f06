from core.environment.machine import Machine
from core.environment.managers.manager import Ecosystem, Install
from core.environment.source import Source


async def detect(folder: Source, machine: Machine) -> Install | None:
    return None


ECOSYSTEM = Ecosystem((), detect)
