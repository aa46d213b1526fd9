"""Reading the final answer in a reply. Pure functions, which a replay calls again."""
