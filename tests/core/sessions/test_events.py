"""Logs outlive releases, so every kind that was ever written must still be read."""

from pkgutil import iter_modules

from core.sessions import events

RELEASED = """
adoption_started agent_told artifact_changed branch_adopted call_finished call_started change_explained
changed_tests_accepted changed_tests_refused changed_tests_voted checkout_put_away checkout_rebuilt
checks_finished checks_started choice_changed compacted decision_refused described diagrams_drawn
evidence_kept files_left_out forked grant_changed host_allowed inherited input_set_aside merged message
model_replied noticed order_placed output_saved process_ended process_started push_forbidden pushed
pushed_undescribed rework_requested run_admitted run_ended run_opened run_queued session_prepared
setup_accepted setup_dropped setup_proved shortened snapshot_taken source_summarised sources_named
subagent_ended subagent_progressed subagent_reported subagent_started subagents_awaited todos_changed
turn_began turn_ended undone verdict_posted vote_cast wait_opened wait_reminded wait_settled
"""


def test_every_released_kind_still_has_its_event():
    assert set(RELEASED.split()) - events.BY_KIND.keys() == set()


def test_every_file_of_events_is_loaded_by_the_package():
    assert [each.name for each in iter_modules(events.__path__) if not hasattr(events, each.name)] == []


def test_no_two_events_share_a_kind():
    assert set(events.BY_KIND.values()) == set(events.Event.__subclasses__())
