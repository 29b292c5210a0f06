"""The invariants. Each takes the plan and the evidence, and yields its violations."""

from collections import Counter

from tests.chaos.plan import Kind

TAKEOVER_SECONDS = 30
SUCCEEDED, INTERRUPTED = "[Exit code 0.]", "its outcome is unknown"
FINAL_MARKS = ({"white_check_mark"}, {"warning"})
COUNTED = (Kind.COMMAND, Kind.OUTPUT)


def nothing_lost(talks, seen):
    for tag in sorted(seen.acknowledged):
        if not seen.heard[tag]:
            yield f"{tag} was acknowledged and never reached the model"
    yield from (f"an acknowledged click changed nothing: {card}" for card in seen.undecided)
    yield from seen.given_up


def no_effect_twice(talks, seen):
    yield from (
        f"{tag} reached the model {times} times over" for tag, times in seen.heard.items() if times > 1
    )
    for talk, step, result in _steps(talks, seen):
        times = _times(talk, step, seen)
        if times > (0 if step.denied else 1):
            yield f"{step.tag} ({'denied ' * step.denied}{step.kind}) took effect {times} times"
        elif step.kind is Kind.PUBLISH and result is not None and not (times or step.denied):
            yield f"{step.tag} was not published: {result}"
        elif _should_have_run(step, result) and not (times and SUCCEEDED in result):
            yield f"{step.tag} ran {times} times, and the model was told: {result}"
    for talk in talks:
        if talk.is_scheduled and seen.announcements[talk.name] != 1:
            yield f"the schedule {talk.name} was announced {seen.announcements[talk.name]} times"


def no_change_lost(talks, seen):
    """The ledger is a file in the checkout, which the model reads before each answer."""
    for talk in talks:
        done, files = [], Counter(name for post in seen.threads.get(talk.name, ()) for name in post.files)
        for request in talk.requests:
            *results, ledger = seen.results.get(request.tag, [None])
            done += [step for step, told in zip(request.steps, results, strict=False) if SUCCEEDED in told]
            for step in done if ledger is not None else ():
                if ledger.count(step.tag) != 1:
                    yield f"at {request.tag}, the ledger has {step.tag} {ledger.count(step.tag)} times"
        for step in done:
            if step.kind is Kind.OUTPUT and not files[f"{step.tag}.txt"]:
                yield f"the output file of {step.tag} never reached the thread"
        yield from (f"{name} was attached {times} times" for name, times in files.items() if times > 1)


def one_answer_each(talks, seen):
    for talk in talks:
        posts = seen.threads.get(talk.name, [])
        for request in talk.requests:
            if (times := sum(request.answer in post.text for post in posts)) != 1:
                yield f"{request.tag} has {times} answers; its thread ends: {posts[-1].text if posts else ''}"
            elif (ids := len(seen.webhooks.get(request.answer, ()))) != 1:
                yield f"the end of {request.tag} came as {ids} different webhooks"


def nothing_stuck(talks, seen):
    yield from seen.unfinished
    for tag, marks in seen.reactions.items():
        if marks not in FINAL_MARKS:
            yield f"{tag} is marked {sorted(marks)}"
    for name, posts in seen.threads.items():
        for post in posts:
            if {"Stop", "Approve"} & set(post.buttons):
                yield f"{name} still offers {post.buttons}: {post.text}"


def nothing_running(talks, seen):
    yield from seen.processes


def takeovers_in_time(talks, seen):
    for runs, seconds in seen.takeovers:
        if seconds > TAKEOVER_SECONDS:
            yield f"{runs} runs took {seconds:.0f} s to go on elsewhere"


def no_errors(talks, seen):
    yield from seen.errors


INVARIANTS = {
    "No acknowledged message lost": nothing_lost,
    "No effect twice": no_effect_twice,
    "No finished change lost": no_change_lost,
    "No answer missing or doubled": one_answer_each,
    "No run stuck": nothing_stuck,
    "Nothing left running": nothing_running,
    f"Takeover within {TAKEOVER_SECONDS} s": takeovers_in_time,
    "No unexpected error": no_errors,
}


def judge(talks, seen):
    return {name: list(check(talks, seen)) for name, check in INVARIANTS.items()}


def _steps(talks, seen):
    for talk in talks:
        for request in talk.requests:
            results = seen.results.get(request.tag, [None] * len(request.steps))
            yield from ((talk, step, result) for step, result in zip(request.steps, results, strict=False))


def _should_have_run(step, result):
    return step.kind in COUNTED and result is not None and not (step.denied or INTERRUPTED in result)


def _times(talk, step, seen):
    if step.kind is not Kind.PUBLISH:
        return seen.executions[step.tag]
    return sum("Revoke" in post.buttons for post in seen.threads.get(talk.name, ()))
