from bot.api.payloads import Run, Usage
from bot.cli.remote.wording import summary


def test_a_cost_that_leaves_out_calls_says_so():
    def last_line(unpriced):
        usage = Usage.model_construct(steps=2, seconds=3, usd=0.5, unpriced_calls=unpriced)
        run = Run.model_construct(id="run_1", status="done", changed_files=[], verdict=None, usage=usage)
        return list(summary(run, None))[-1]

    assert last_line(0) == "run_1 · done · 2 steps · 3 s · $0.50"
    assert last_line(1) == "run_1 · done · 2 steps · 3 s · at least $0.50"
