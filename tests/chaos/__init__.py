"""The crash suite. docs/crash-suite.md has its method."""
