"""The parts that the navigation tasks share."""
