"""Keeps a project's work from a channel's outsiders until an approver allows them."""
