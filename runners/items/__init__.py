"""What is asked: items, their checklists, and the agents and tasks that they need."""
