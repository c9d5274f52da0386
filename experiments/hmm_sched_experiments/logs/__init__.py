"""From a CSV of sensor readings to a model, to beliefs, and to what a schedule would have seen."""
