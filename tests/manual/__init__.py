"""Runs the code blocks of the README and the manual as they are written."""
