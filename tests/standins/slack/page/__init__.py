"""A chat page on top of the stand-in, for people to use the bot in a browser."""
