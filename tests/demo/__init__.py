"""`make demo`: the real service on a sample repository, with a stand-in for Slack."""
