"""Writing definitions, runs and episodes as events, whoever produced them."""
