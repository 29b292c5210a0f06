"""What a front end may do to a session. A verb only writes rows, and a worker does the rest."""
