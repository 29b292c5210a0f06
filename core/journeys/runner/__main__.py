"""Reads its task from standard input, and ends its output with one line of JSON."""

import json
import sys
from dataclasses import asdict

from core.journeys.runner.diagrams import draw
from core.journeys.runner.notes import Notes, Obstacle
from core.journeys.runner.steps import walk

if __name__ == "__main__":
    task, notes = json.load(sys.stdin.buffer), Notes()
    try:
        (draw if "diagrams" in task else walk)(task, notes)
    except Obstacle as obstacle:
        notes.problem = str(obstacle)
    print(json.dumps(asdict(notes)))
