"""How well gaps are filled, by the referee."""
