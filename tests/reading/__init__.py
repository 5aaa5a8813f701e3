"""Input is read right or refused, through every client."""
