"""The Web API, and the other addresses that Slack hands to an app."""
