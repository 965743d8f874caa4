"""Calibration: do the predictions match the outcomes overall, in slope and in each segment?"""
