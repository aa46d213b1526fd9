"""The tables of simulate.py. Each makes up data with a known truth, and asks the product."""
