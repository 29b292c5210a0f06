"""`make bench`: the real process beside a bare script that does the least that the job allows."""
