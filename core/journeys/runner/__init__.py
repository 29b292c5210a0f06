"""The program that walks a journey. It has a sandbox of its own, which shows no other part of the service."""
