"""Vortex-induced vibration: forecasting it and generating it, on arrays."""
