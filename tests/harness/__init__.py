"""What the pytest suites share. conftest.py turns these into fixtures."""
