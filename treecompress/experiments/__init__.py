"""Whole jobs: sweeps, reports and the demo."""
