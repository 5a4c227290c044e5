"""Decides what to run, talks to the engines, and reports."""
