"""Identified modes in, tracks and alarms out. Arrays only: nothing here knows of files or reports.

Frequencies are natural logarithms throughout, so that a difference is a relative change.
"""
