"""The folder that a sandbox mounts to run the test agent."""
