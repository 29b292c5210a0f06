"""Text on its way to and from Slack. Pure functions: nothing here talks to Slack."""
