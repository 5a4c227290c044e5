"""The peers, each a program that answers the requests described in driver/engine.py."""
