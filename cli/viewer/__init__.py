"""A read-only local site that follows any figure to its evidence. It holds no formula."""
