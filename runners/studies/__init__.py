"""What a study's files say, and the plan that follows from them."""
