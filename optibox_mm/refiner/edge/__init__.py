"""The default refiner, which finds each edge of a box in a window around it."""
