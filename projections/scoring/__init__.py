"""From an episode's grades to a measurement, and from measurements to a figure."""
